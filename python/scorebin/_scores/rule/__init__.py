"""The rule that labels new rows, and its file."""
