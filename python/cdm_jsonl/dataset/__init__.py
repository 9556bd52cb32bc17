"""A stored dataset: its log, its commit and its reader. specs/formats.md gives the format."""
