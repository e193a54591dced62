"""Encoding, prediction and explanation in NumPy, without Keras."""
