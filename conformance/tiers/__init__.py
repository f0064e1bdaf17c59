"""Storage tiers, lifecycle rules and mounts, against real back ends on loopback."""
