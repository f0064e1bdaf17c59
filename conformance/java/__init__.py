"""Iceberg's Java library, and what is built on it, as clients of the catalog."""
