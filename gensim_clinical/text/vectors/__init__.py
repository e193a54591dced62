"""Queries on trained term vectors, and note encoding."""
