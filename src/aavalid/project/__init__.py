"""What commands do with a project: init, lint, explain and demo."""
