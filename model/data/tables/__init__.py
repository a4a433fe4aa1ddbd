"""Data in text files."""
