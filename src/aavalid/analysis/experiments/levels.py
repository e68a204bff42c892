"""Significance levels for the tests of an experiment's assignment."""

ONE_LOOK = 0.001
"""For a file, which is checked once. It is the usual level for a sample-ratio mismatch."""
EVERY_NIGHT = 0.0001
"""A month of nightly checks multiplies a test's false alarms by about ten."""
RARE_FAULT = 0.2
"""The share of the level for clustering and shared assignment. Real cases give tiny p-values, so it can be small."""
LOCATING = 0.01
"""For saying where a mismatch lies, once there is known to be one."""
