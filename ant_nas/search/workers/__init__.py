"""Where trials run: devices, local processes and Dask."""
