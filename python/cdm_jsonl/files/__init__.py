"""Paths, URLs and streams: finding files, reading them, and writing them safely."""
