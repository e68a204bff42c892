"""How unlikely a pattern must be under chance before an experiment is accused of it."""

ONE_LOOK = 0.001
"""For a file, which is checked once. It is the usual level for a sample-ratio mismatch."""
EVERY_NIGHT = 0.0001
"""A month of nightly checks multiplies a test's false alarms by about ten."""
RARE_FAULT = 0.2
"""The share of the level that goes to clustering and to shared assignment. Where they occur, they are glaring."""
LOCATING = 0.01
"""For saying where a mismatch lies, once there is known to be one."""
