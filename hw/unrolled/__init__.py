"""The unrolled core: every weight has logic of its own."""
