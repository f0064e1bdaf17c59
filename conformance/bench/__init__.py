"""The benchmark behind scripts/bench. Add a peer in servers.py, and a part in __main__.py."""
