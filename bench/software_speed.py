"""Samples per second of the bit-accurate 8-bit model against alkaid's emulator, one thread each."""

import time
import tracemalloc

import numpy as np
from alkaid_peer import trace_uniform
from common import public_model, report
from threadpoolctl import threadpool_limits

from neurofab.model import quantize

ROWS = 1_000_000


def best_rate(function, rows):
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        function(rows)
        seconds.append(time.perf_counter() - start)
    return len(rows) / min(seconds)


def main():
    network = public_model("hls4ml/three_layer_keras.onnx").without_ending()
    x = np.random.default_rng(0).normal(size=(ROWS, 16))
    fixed = quantize(network, x[:5000], bits=8, output="logits")
    peer = trace_uniform(network, x[:5000], 8, 8)
    with threadpool_limits(1):
        ours = best_rate(fixed.predict, x)
        theirs = best_rate(lambda rows: peer.predict(rows, n_threads=1), x[:200_000])
    tracemalloc.start()
    outputs = fixed.predict(x)
    extra = (tracemalloc.get_traced_memory()[1] - outputs.nbytes) / 1e6
    report(
        ["jet tagger, 8 bits", "measured", "target"],
        [
            ["neurofab, M samples/s", ours / 1e6, None],
            ["alkaid, M samples/s", theirs / 1e6, None],
            ["ratio", ours / theirs, ">= 13"],
            ["MB beyond input and output, 1M rows", extra, "< 100"],
        ],
        passed=ours >= 13 * theirs and extra < 100,
    )


if __name__ == "__main__":
    main()
