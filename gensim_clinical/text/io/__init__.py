"""Readers of notes and of MetaMap output."""
