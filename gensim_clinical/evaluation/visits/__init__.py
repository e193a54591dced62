"""Evaluators of visit and code vectors: next-visit, outcome and relatedness."""
