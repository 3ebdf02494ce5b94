"""What bins are chosen for. Each objective has a file."""
