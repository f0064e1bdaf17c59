"""`nunatak pull`, against a second Nunatak."""
