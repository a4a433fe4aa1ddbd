"""Data files: rows of inputs, with their labels or targets."""

from .dataset import Dataset, read_data

__all__ = ["Dataset", "read_data"]
