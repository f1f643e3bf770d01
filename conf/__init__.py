"""The packaged Hydra groups."""
