"""The AXI pins and registers around a core."""
