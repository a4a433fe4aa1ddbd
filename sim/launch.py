"""A script that compiles Verilog and runs a bench on it, in the current folder.

cocotb's runner obeys its process's environment and cannot be stopped, so it gets its own process.
"""

import os
import sys
from pathlib import Path

COMPILING, SIMULATING = "-- compiling --", "-- simulating --"

_LONG_RUN = 300_000  # cycles, which repay the time to optimise Verilator's own library
_COCOTB_PREFIXES = ("COCOTB_", "PYGPI_", "GPI_", "SIM_CMD_")
_COCOTB_NAMES = {
    *("WAVES", "GUI", "COVERAGE", "COVERAGE_RCFILE", "RANDOM_SEED", "PYTEST_CURRENT_TEST"),
    *("MODULE", "TESTCASE", "TOPLEVEL", "TOPLEVEL_LANG", "IVERILOG_DUMPER"),
}


def environment(cycles: int = 0) -> dict[str, str]:
    """This process's, without the settings that a user keeps for other cocotb projects."""
    runtime = "-O1" if cycles > _LONG_RUN else "-O0"
    own = (x for x in os.environ if x not in _COCOTB_NAMES and not x.startswith(_COCOTB_PREFIXES))
    return {
        **{name: os.environ[name] for name in own},
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "OPENBLAS_NUM_THREADS": "1",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        # Verilator builds faster so, and its makefile may run another Python than this one.
        "MAKEFLAGS": f"OPT_FAST=-O1 OPT_SLOW=-O0 OPT_GLOBAL={runtime} PYTHONPATH=",
    }


def _main(simulator: str, bench: str, top: str, waves: str, *sources: str) -> None:
    from cocotb_tools.runner import get_runner
    from find_libpython import find_libpython

    # A user's LIBPYTHON_LOC may be another Python's, so it counts only as a last resort.
    library = find_libpython() or os.environ.get("LIBPYTHON_LOC")
    if not library:
        sys.exit("this Python has no shared libpython")
    os.environ["LIBPYTHON_LOC"] = library
    runner, arguments = get_runner(simulator), []
    if simulator == "verilator":
        # Exposing only the ports makes the build several times faster.
        Path("ports.vlt").write_text(
            f'`verilator_config\npublic_flat_rw -module "{top}" -var "*"\n'
        )
        arguments = ["--no-public-flat-rw", "ports.vlt", "-Wno-fatal", "-Wno-lint"]
    shared = {"hdl_toplevel": top, "build_dir": Path.cwd(), "waves": bool(waves)}
    try:
        print(COMPILING, flush=True)
        runner.build(
            sources=sources, build_args=arguments, timescale=("1ns", "1ps"), always=True, **shared
        )
        print(SIMULATING, flush=True)
        runner.test(test_module=bench, **shared)
    except RuntimeError:
        sys.exit(1)  # the tool has printed why


if __name__ == "__main__":
    _main(*sys.argv[1:])
