"""Running packs on Ray Tune."""
