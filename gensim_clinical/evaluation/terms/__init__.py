"""Evaluators of term and code vectors: similarity, clustering and neighbours."""
