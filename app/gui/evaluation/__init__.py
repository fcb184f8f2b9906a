"""The panel that evaluates the open database on queries with ground-truth positions."""
