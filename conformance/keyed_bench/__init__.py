"""Keys a table of points, and measures what queries then open."""
