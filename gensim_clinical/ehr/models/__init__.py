"""Keras layers, losses and models."""
