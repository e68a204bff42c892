"""From a SQL query to a source's data."""
