"""Choosing the formats and weights that meet an accuracy target."""
