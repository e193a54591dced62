"""Concepts with their terms and definitions, and the text normalization that indexes them."""
