"""The benchmark behind scripts/bench-tiers."""
