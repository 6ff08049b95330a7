"""Shows results: in the terminal, as JSON, as NetCDF and as an HTML page."""
