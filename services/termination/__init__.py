"""Taints, drains and finalises nodes."""
