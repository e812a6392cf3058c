"""The one planner. Pure and deterministic."""
