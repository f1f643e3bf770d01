"""Training a pack. No Ray, no Hydra."""
