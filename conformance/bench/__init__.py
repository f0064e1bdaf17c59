"""The benchmark behind scripts/bench. Add a peer in servers.py and a workload in workloads.py."""
