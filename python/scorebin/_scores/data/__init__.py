"""Samples, providers, criteria and configs."""
