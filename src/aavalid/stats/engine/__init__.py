"""The compiled loops and random streams that designs and methods are built on."""
