"""Which nodes to remove or replace, worked out with the planner. Pure and deterministic."""
