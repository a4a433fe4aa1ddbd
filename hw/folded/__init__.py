"""The folded core: one array of multipliers serves many weights."""
