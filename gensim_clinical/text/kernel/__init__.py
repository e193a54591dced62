"""The Numba training kernel of both text models."""
