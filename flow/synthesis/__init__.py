"""Running Yosys and nextpnr."""
