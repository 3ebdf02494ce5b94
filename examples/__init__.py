"""Runnable studies, and the helpers that their tutorials import."""
