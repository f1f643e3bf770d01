"""Families made from the user's own classes."""
