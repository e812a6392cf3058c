"""Read models and REST endpoints."""
