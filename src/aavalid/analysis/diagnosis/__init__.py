"""Why a metric fails, where it is safe, and what mends it."""
