"""Starts the real binary and connects real clients to it."""
