"""The limits of docs/limits.md, tried under caps on memory and time."""
