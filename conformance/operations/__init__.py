"""Metrics, the audit log, the documents that tests keep true, the demo and the packages."""
