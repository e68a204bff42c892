"""`aavalid init`: from a warehouse or an import to a first catalog."""
