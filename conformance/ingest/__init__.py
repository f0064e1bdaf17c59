"""Row ingest: `nunatak ingest`, and the HTTP route behind it."""
