"""The last steps of a build or a reload: store the networks, simulate, report, and commit."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..model.accuracy import Comparison
from ..model.exactness import exactness
from ..model.progress import log
from ..model.quantizer.promise.target import Target
from ..model.storage import save
from ..model.threads import one_thread
from ..model.traversal import some_rows
from ..sim.verify import Verification
from .fitting import Fit
from .folder.build_folder import FIXED, FLOAT, ROWS, BuildFolder
from .folder.staging import Staging
from .report.cards import REPORT
from .report.page import report
from .simulation import simulate_network

_KEPT_VALUES = 500_000  # of the measured rows, which the folder keeps for later simulations


@dataclass(frozen=True)
class Build:
    folder: Path
    manifest: dict[str, Any]
    comparison: Comparison
    verification: Verification | None
    moved_formats: list[str]  # port formats that differ from the build that this one replaced


@one_thread()
def deliver(
    staging: Staging,
    manifest: dict[str, Any],
    result: Fit,
    target: Target | None,
    simulation: dict[str, Any] | None,
) -> Build:
    """`manifest` describes the hardware, which is staged already. None skips the simulation."""
    kept = int(np.clip(_KEPT_VALUES // result.fixed.ports[0], 100, 2000))
    save(staging.path(FIXED), result.fixed)
    save(staging.path(FLOAT), result.reference)
    np.save(staging.path(ROWS), some_rows(result.fixed.wiring, result.rows, kept))
    comparison, exact = result.comparison, exactness(result.reference, result.fixed)
    accuracy = {
        "target": target and asdict(target),
        "sqnr_db": comparison.sqnr_db,
        "max_error": comparison.max_error,
        "rows": comparison.rows,
        "held_out": result.held_out,
        "basis": result.basis,
        "envelope": asdict(result.audit),
        "warnings": result.warnings,
        "proved": result.proof is not None,
        "exact": exact and asdict(exact),
    }
    for warning in result.warnings:
        log.warning(f"WARNING: {warning}")
    manifest = {**manifest, "accuracy": accuracy, "proof": result.proof and asdict(result.proof)}
    # From the stored files, so that what passes is what the user gets.
    draft = BuildFolder(staging.folder, staging.completed(manifest))
    verification = None if simulation is None else simulate_network(draft, **simulation)
    for each in (manifest, draft.manifest):
        each |= {"verification": verification and asdict(verification), "failure": None}
    staging.write(REPORT, report(draft, result, target))
    moved = _moved_formats(staging.earlier_manifest() or {}, manifest)
    return Build(staging.target, staging.commit(manifest), comparison, verification, moved)


def _moved_formats(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    moved = []
    for side in ("input", "output"):
        old, new = before.get(side, {}), after[side]
        if "formats" in old:
            pairs = enumerate(zip(old["formats"], new["formats"], strict=False))
            moved += [f"{side} {index}: {a} -> {b}" for index, (a, b) in pairs if a != b]
            for key, what in (("scales", "scale"), ("zero_points", "zero point")):
                kinds = zip(
                    old["formats"], new["formats"], old.get(key, ()), new[key], strict=False
                )
                moved += [
                    f"{side} {index}: {what} {a:.9g} -> {b:.9g}"
                    for index, (was, now, a, b) in enumerate(kinds)
                    if was == now and a != b
                ]
            sizes = {"elements": (len(old["formats"]), len(new["formats"]))}
            sizes["lane bits"] = (old.get("lane_bits"), new["lane_bits"])
            moved += [f"{side} {what}: {a} -> {b}" for what, (a, b) in sizes.items() if a != b]
    return moved
