"""The build folder: reading it, and replacing it safely."""
