"""Trials as entries in the tools where people already look."""
