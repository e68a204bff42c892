"""The Prefect server that a command talks to: the configured one, or one of its own."""
