"""Arrays in, frozen results out: no files, SQL or pandas."""
