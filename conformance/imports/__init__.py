"""Importing files in place."""
