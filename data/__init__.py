"""Sources that give an Arrow table."""
