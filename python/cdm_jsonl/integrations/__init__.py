"""Destinations that other packages provide. Each is imported only when a run names it."""
