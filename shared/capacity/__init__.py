"""The live cluster as the planner sees it, and the claims that a plan calls for."""
