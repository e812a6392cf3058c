"""Manifests become checked objects and the pods that they stand for."""
