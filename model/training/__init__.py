"""Gradients, written once, and the trainer."""
