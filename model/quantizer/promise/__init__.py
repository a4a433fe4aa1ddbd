"""What a target promises, on which inputs, and whether a network keeps it."""
