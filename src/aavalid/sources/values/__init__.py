"""From the table that has a row per unit to one metric's arrays."""
