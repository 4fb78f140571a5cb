"""Running functions of one table on a Dask cluster. Dask is imported here alone, and only once a client is set."""
