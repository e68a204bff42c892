"""Results as sentences, JSON and page names."""
