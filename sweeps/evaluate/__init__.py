"""Choosing a trial, saving its model and scoring it once."""
