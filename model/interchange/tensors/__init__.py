"""Files of named weights that do not say how the layers connect."""
