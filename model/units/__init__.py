"""Approximating a function in integers, and the heads of a classifier."""
