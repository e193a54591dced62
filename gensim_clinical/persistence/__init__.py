"""Atomic writes, format versions, checkpoints and temporary storage."""
