"""Several nodes over a real PostgreSQL and a real object store, on loopback."""
