"""Vectors for words and terms, from notes."""
