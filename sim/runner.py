"""Compile Verilog files and run one of the cocotb benches on them."""

import pickle
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..hw.verilog.names import plain_copies
from ..hw.verilog.tables import FROM_FILES, move_long_tables, with_random_power_up
from ..model.errors import CheckFailed, InputError
from ..model.progress import progress_bar
from . import launch
from .interruption import scratch_folder
from .processes import first_error, run_process
from .simulators import ensure_simulator

JOB, VERDICT = "job.pickle", "verdict.pickle"
TICK = "-- step --\n"  # the line that a bench prints for each step of progress


def run_bench(
    bench: str,
    job: Any,
    sources: Sequence[Path],
    top: str,
    simulator: str,
    ticks: int,
    waves: Path | None = None,
    readmemh: bool = False,
    cycles: int = 0,
) -> Any:
    """Run the cocotb module `bench` on `job`, and return what it found.

    The bench reports `ticks` steps of progress. Waves go to `waves`, with the simulator's suffix,
    even if the bench fails. Raises `CheckFailed` with the bench's own message. With `readmemh`,
    tables come from the files beside the sources. `cycles` is about how many the bench takes.
    """
    ensure_simulator(simulator)
    with scratch_folder("neurofab-sim-") as folder:
        (folder / JOB).write_bytes(pickle.dumps(job))
        copies = [each.name for each in plain_copies(sources, folder)]
        for copy in map(folder.joinpath, copies):
            verilog = with_random_power_up(copy.read_text("latin-1"))
            copy.write_text(f"`define {FROM_FILES}\n" * readmemh + verilog, "latin-1")
        if simulator == "verilator":
            move_long_tables([folder / each for each in copies])
        for table in {x for source in sources if readmemh for x in source.parent.glob("*.mem")}:
            shutil.copy(table, folder)
        arguments = [simulator, f"{__package__}.{bench}", top, "waves" if waves else "", *copies]
        with progress_bar(None, "simulating", ticks) as bar:
            _, output = run_process(
                [sys.executable, "-P", launch.__file__, *arguments],
                folder,
                launch.environment(cycles),
                lambda line: bar.update(line.count(TICK)),
            )
        if waves:
            for dump in [*folder.glob("*.fst"), *folder.glob("*.vcd")]:
                shutil.move(dump, waves.with_suffix(dump.suffix))
        if not (folder / VERDICT).exists():
            for copy, source in zip(copies, sources, strict=True):
                output = output.replace(str(folder.resolve() / copy), source.name)
            raise _without_verdict(output.replace(TICK, ""), simulator)
        verdict = pickle.loads((folder / VERDICT).read_bytes())
    if isinstance(verdict, CheckFailed):
        raise verdict
    return verdict


def _without_verdict(output: str, simulator: str) -> Exception:
    starting, has_started, output = output.partition(launch.COMPILING)
    compiling, has_compiled, simulating = output.partition(launch.SIMULATING)
    if not has_started:
        cause = starting.strip().rpartition("\n")[2]
        return InputError(f"cocotb cannot start ({cause}): mend that, or build with --no-sim")
    if not has_compiled:
        cause = first_error(compiling)
        return InputError(f"{simulator} cannot compile the Verilog ({cause}): build again")
    if "Timeout (" in simulating:
        return CheckFailed("the simulator stopped advancing: look for a combinational loop")
    return CheckFailed(f"{simulator} ended before the bench did ({first_error(simulating)})")
