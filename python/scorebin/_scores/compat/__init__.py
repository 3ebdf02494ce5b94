"""What exists only for programs and files that were made for scorequant."""
