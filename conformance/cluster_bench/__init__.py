"""The benchmark of clusters and replication: scripts/bench-cluster."""
