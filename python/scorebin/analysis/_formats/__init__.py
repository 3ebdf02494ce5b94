"""Readers and writers. They exchange `Templates`, and keep a format's particulars to themselves."""
