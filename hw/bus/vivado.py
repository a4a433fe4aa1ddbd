"""Port attributes from which Vivado's IP integrator infers interfaces, as its guide UG994 asks.

They are untried in Vivado.
"""

from collections.abc import Sequence

_BUSES = {"s_axis": "axis", "m_axis": "axis", "s_axi": "aximm"}  # port prefix: bus definition


def port_attributes(ports: Sequence[str]) -> dict[str, dict[str, str]]:
    """The attributes of each port that has any, by its name. With no AXI bus, none has."""
    attributes = {}
    buses = []
    for port in ports:
        bus, _, pin = port.rpartition("_")
        if bus in _BUSES:
            parameter = "PROTOCOL AXI4LITE" if pin == "awaddr" else ""
            attributes[port] = _member(f"interface:{_BUSES[bus]}", bus, pin.upper(), parameter)
            buses.append(bus)
    if not buses:
        return {}
    clocked = f"ASSOCIATED_BUSIF {':'.join(dict.fromkeys(buses))}"
    if "rst" in ports:
        clocked += ", ASSOCIATED_RESET rst"
        attributes["rst"] = _member("signal:reset", "rst", "RST", "POLARITY ACTIVE_HIGH")
    attributes["clk"] = _member("signal:clock", "clk", "CLK", clocked)
    if "irq" in ports:
        attributes["irq"] = _member(
            "signal:interrupt", "irq", "INTERRUPT", "SENSITIVITY LEVEL_HIGH"
        )
    return attributes


def _member(definition: str, interface: str, pin: str, parameters: str) -> dict[str, str]:
    info = {"X_INTERFACE_INFO": f"xilinx.com:{definition}:1.0 {interface} {pin}"}
    return info | ({"X_INTERFACE_PARAMETER": parameters} if parameters else {})
