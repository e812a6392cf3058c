"""Watches Kubernetes, and publishes trimmed objects with proof of their freshness."""
