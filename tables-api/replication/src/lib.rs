//! Replicating tables to read-only replicas.
