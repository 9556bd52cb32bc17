"""Destinations that other packages provide. Each is imported only when a run names it."""

USE_DELTA = "Delta tables can: give loader_file_format=delta in place of use_destination."
