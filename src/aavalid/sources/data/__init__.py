"""Arrow tables to MetricData, by way of the data rules."""
