"""A stored dataset: its log, its commit and its reader. docs/output.md gives the format."""
