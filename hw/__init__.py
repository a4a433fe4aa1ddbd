"""Amaranth components for cores and activation units, their schedules, and Verilog export.

The names are in `__init__.pyi`. Each is imported on first use, as Amaranth is slow to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
