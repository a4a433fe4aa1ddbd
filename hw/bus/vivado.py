"""Port attributes from which Vivado's IP integrator infers interfaces, as its guide UG994 asks.

They are untried in Vivado.
"""

from collections.abc import Sequence

_BUSES = {"s_axis": "axis", "m_axis": "axis", "s_axi": "aximm"}  # port prefix: bus definition


def port_attributes(port: str, ports: Sequence[str]) -> dict[str, str]:
    """Those of one of a module's `ports`. With no AXI bus, no port has any."""
    bus, _, pin = port.rpartition("_")
    if bus in _BUSES:
        parameter = "PROTOCOL AXI4LITE" if pin == "awaddr" else ""
        return _member(f"interface:{_BUSES[bus]}", bus, pin.upper(), parameter)
    prefixes = dict.fromkeys(each.rpartition("_")[0] for each in ports)
    buses = ":".join(each for each in prefixes if each in _BUSES)
    reset = ", ASSOCIATED_RESET rst" if "rst" in ports else ""
    signals = {
        "clk": _member("signal:clock", "clk", "CLK", f"ASSOCIATED_BUSIF {buses}{reset}"),
        "rst": _member("signal:reset", "rst", "RST", "POLARITY ACTIVE_HIGH"),
        "irq": _member("signal:interrupt", "irq", "INTERRUPT", "SENSITIVITY LEVEL_HIGH"),
    }
    return signals.get(port, {}) if buses else {}


def _member(definition: str, interface: str, pin: str, parameters: str) -> dict[str, str]:
    info = {"X_INTERFACE_INFO": f"xilinx.com:{definition}:1.0 {interface} {pin}"}
    return info | ({"X_INTERFACE_PARAMETER": parameters} if parameters else {})
