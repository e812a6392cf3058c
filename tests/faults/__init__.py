"""A seeded run of faults on a replicated stack under moving load."""
