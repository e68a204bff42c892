"""From a real experiment's arms and metrics to its problems and results."""
