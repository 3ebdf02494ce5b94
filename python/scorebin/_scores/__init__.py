"""The calls on scores."""
