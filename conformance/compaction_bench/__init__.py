"""The benchmark behind scripts/bench-compaction."""
