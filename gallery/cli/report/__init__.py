"""Shows results: in the terminal, as JSON, as NetCDF, as a sheet of grades and as an HTML page."""
