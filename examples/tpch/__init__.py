"""TPC-H from generated files to a self-compacting Iceberg table. See docs/example-tpch.md."""
