"""Conversion of tables of records to Visits."""
