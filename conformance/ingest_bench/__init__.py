"""The benchmark behind scripts/bench-ingest."""
