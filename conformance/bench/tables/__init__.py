"""The parts of the benchmark that measure tables: queries, commits and compaction."""
