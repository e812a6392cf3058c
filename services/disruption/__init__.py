"""Chooses nodes to remove, and sees each removal through."""
