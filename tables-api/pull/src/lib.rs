//! Copying tables, with their history, from another catalog.
