"""Power cuts, kills, failed syncs and long runs, done to the real binary from outside."""
