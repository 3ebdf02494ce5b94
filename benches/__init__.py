"""Benchmarks that go through the Python interface."""
