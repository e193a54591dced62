"""Visits, and the vocabulary and batches that models derive from them."""
