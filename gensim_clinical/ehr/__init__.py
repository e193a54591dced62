"""Vectors for codes and visits, from coded records."""
