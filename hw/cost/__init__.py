"""What a core takes of an FPGA, without synthesis."""
