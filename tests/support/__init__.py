"""Helpers for tests on real servers. tests/conftest.py shows how they fit together."""
