"""Compaction of the tables that Spark and Iceberg's Java library write."""
