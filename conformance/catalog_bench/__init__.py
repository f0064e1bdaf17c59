"""The catalog benchmark. Run it with scripts/bench-catalog."""
