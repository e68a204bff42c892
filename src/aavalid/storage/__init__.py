"""Files in a local folder or in a bucket. This is the one package that knows which."""
