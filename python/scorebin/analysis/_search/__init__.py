"""Choosing bins: candidates propose cells and join them, and the objective judges."""
