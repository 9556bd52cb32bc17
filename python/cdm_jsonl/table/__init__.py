"""The functions that work on one table."""
