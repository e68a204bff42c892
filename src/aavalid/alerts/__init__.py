"""Tells owners when an episode starts or ends, or a metric stops running."""
