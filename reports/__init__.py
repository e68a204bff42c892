"""View models, SVG charts and templates."""
