"""Metrics and experiments from GrowthBook: from its REST API, from saved replies, or from a metrics.yml."""
