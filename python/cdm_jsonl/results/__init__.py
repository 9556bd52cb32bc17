"""What a run found, as plain data, and the renderers that read it."""
