"""Choosing bins."""
