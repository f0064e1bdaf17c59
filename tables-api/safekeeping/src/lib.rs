//! Checking stored data, backing it up, and rebuilding a catalog.
