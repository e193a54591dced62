"""Reading of tables: notes, definitions, groups, rated pairs and visits."""

from .table import Table

__all__ = ["Table"]
