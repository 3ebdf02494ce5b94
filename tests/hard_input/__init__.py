"""Awkward and bad input, through every public call that it applies to."""
