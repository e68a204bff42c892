"""Speed, memory and accuracy, measured. Run with `python -m benchmarks`."""
