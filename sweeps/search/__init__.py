"""What to train next. No Ray, no torch, no files."""
