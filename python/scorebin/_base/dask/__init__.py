"""Dask collections as blocks of rows. Only a call that is given one imports this."""
