"""The unrolled core against alkaid: same float networks, same Yosys script, equal accuracy.

Takes about an hour. Name networks as arguments to run only those; `routed` is the small one.
"""

import sys
import time
import warnings

import numpy as np
from alkaid_peer import as_fixed_network, cheapest_uniform, write_verilog
from common import ROOT, public_model, report
from sklearn.neural_network import MLPClassifier, MLPRegressor

from neurofab import flow
from neurofab.flow.synthesis.job import synthesize_files
from neurofab.hw import Design, plan_folded, plan_unrolled
from neurofab.model import load, read_data, sqnr_db
from neurofab.sim import FloatReference, verify_network

WORK = ROOT / "build" / "bench"
PEER_SQNR = 30


def digits(activation):
    data = read_data(ROOT / "examples/digits/digits.csv", 64, 10)
    seen, unseen = np.split(np.random.default_rng(0).permutation(1797), [1350])
    model = MLPClassifier((32,), activation=activation, max_iter=400, random_state=0)
    network = load(model.fit(data.x[seen] / 16, data.labels[seen])).without_ending()
    return network.scaled(0, 1 / 16), data.x[seen], data.x[unseen], "logits"


def jet_tagger():
    x = np.random.default_rng(0).normal(size=(8000, 16))
    network = public_model("hls4ml/three_layer_keras.onnx").without_ending()
    return network, x[:4000], x[4000:], "logits"


def regressor(inputs, hidden):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (8000, inputs))
    u = (x @ rng.normal(size=(inputs, 8)) / 2).T
    y = [
        np.sin(u[0]) + u[1] * x[:, 0],
        np.tanh(u[2] * u[3]),
        np.abs(u[4]) + np.cos(u[5]),
        u[6] + 0.3 * u[7] ** 2,
    ]
    model = MLPRegressor(hidden_layer_sizes=hidden, random_state=0)
    return load(model.fit(x[:4000], np.transpose(y)[:4000])), x[:4000], x[4000:], "values"


def motor_controller():
    """Chosen after the quantiser's constants were settled on the other four."""
    x = np.random.default_rng(0).uniform(-1, 1, (8000, 7))
    return public_model("ultrazohm/ddpg_pmsm", "relu,tanh"), x[:4000], x[4000:], "values"


NETWORKS = {
    "digits_relu": lambda: digits("relu"),
    "digits_tanh": lambda: digits("tanh"),
    "jet_tagger": jet_tagger,
    "regressor": lambda: regressor(13, (64, 64)),
    "motor_controller": motor_controller,
    "routed": lambda: regressor(6, (12, 8)),
}


def written(design, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "top.v").write_text(design.verilog())
    return [folder / "top.v"]


def build_both(name):
    network, x, unseen, output = NETWORKS[name]()
    pooled, folder = output == "logits", WORK / name
    first, layers, logic, peer_db = cheapest_uniform(network, x, unseen, pooled, PEER_SQNR)
    start = time.perf_counter()
    flow.build(
        network,
        x,
        folder / "ours",
        name="top",
        arch="unrolled",
        sqnr=peer_db,
        output=output,
        simulate=False,
    )
    seconds = time.perf_counter() - start
    ours = flow.BuildFolder(folder / "ours")
    our_db = sqnr_db(network.predict(unseen), ours.fixed.predict(unseen), pooled)
    flow.simulate(ours.path, vectors=100)
    folded = Design("top", plan_folded(ours.fixed, 16))
    rows = FloatReference(unseen, None, 0)
    verify_network(
        ours.fixed, folded.interface, written(folded, folder / "folded"), rows, vectors=20
    )
    return (
        ours,
        our_db,
        seconds,
        write_verilog(logic, folder / "alkaid"),
        peer_db,
        as_fixed_network(first, layers),
    )


def area(name):
    ours, our_db, seconds, (sources, _), peer_db, same_integers = build_both(name)
    like = written(Design("top", plan_unrolled(same_integers)), WORK / name / "like")
    mine, peer, alike = (
        synthesize_files(each, "top", "xc7") for each in (ours.sources, sources, like)
    )
    rows = [
        [
            f"{name}: {tool}",
            db,
            x.luts,
            x.luts / peer.luts,
            x.flip_flops,
            x.cells["CARRY4"],
            x.cells.get("INV", 0),
        ]
        for tool, db, x in (
            ("alkaid", peer_db, peer),
            ("neurofab", our_db, mine),
            ("same integers", peer_db, alike),
        )
    ]
    report(["", "dB", "LUTs", "of alkaid's", "flip-flops", "CARRY4", "INV"], rows)
    print(f"built in {seconds:.1f} s\n", flush=True)
    smaller = 2 * mine.luts <= peer.luts and mine.flip_flops <= peer.flip_flops
    return smaller and our_db >= peer_db and alike.luts <= 1.1 * peer.luts and seconds < 60


def speed(name):
    ours, _, _, (sources, peer_cycles), _, _ = build_both(name)
    rows = []
    for tool, files, cycles in (
        ("neurofab", ours.sources, ours.interface.latency),
        ("alkaid", sources, peer_cycles),
    ):
        result = synthesize_files(files, "top", "ecp5", route=True, device="ecp5-25k")
        fmax = result.routing.fmax_mhz
        rows.append([f"{name}: {tool}", result.luts, fmax, cycles, 1000 * cycles / fmax])
    report(["ECP5 grade 6", "LUTs", "MHz", "cycles", "latency, ns"], rows)
    return rows[0][2] >= 100 and rows[0][4] <= rows[1][4]


def main():
    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    results = []
    for name in sys.argv[1:] or NETWORKS:
        is_smaller = area(name)
        results.append(speed(name) if name == "routed" else is_smaller)  # its target is speed
    if not all(results):
        sys.exit("a target is missed")


if __name__ == "__main__":
    main()
