"""From dicts, files, OpenAPI and models to the engine's schema; and comparing layouts."""
