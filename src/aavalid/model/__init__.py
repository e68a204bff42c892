"""Settings, the catalog, series keys and results, as typed values."""
