"""Data in numpy and MATLAB files."""
