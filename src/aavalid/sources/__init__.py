"""Files, warehouses and frames to arrays, under the data rules. IDs end here."""
