class BenchError(Exception):
    """A server or a tool misbehaved, so the figures would mean nothing."""
