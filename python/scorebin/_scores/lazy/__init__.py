"""Scores that stay in Dask, and the passes that sum them."""
