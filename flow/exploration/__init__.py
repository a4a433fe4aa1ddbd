"""Sweeping accuracy, architecture and multipliers."""
