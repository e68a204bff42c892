"""The metric catalog: its model and its YAML."""
