"""The only service that calls a cloud."""
