"""Registries for well-known sources."""
