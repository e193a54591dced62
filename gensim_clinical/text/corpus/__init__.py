"""The corpus as integer tokens, and the rules that select its vocabulary."""
