"""Tables that are split and sorted by a plugin's key, and their companions."""
