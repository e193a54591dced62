"""Readers for FHIR R4 resources in JSON: bulk exports and Bundles."""
