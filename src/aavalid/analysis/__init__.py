"""Arrays to results: prepares a metric, simulates it, and diagnoses a failure."""
