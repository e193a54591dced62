"""Conversion of raw text to tokens, with each glossary term as one token."""
