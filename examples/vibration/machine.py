"""The made-up vibration of a rotating machine, with knocks of a damaged bearing if asked for.

python machine.py STEPS SEED OUT.csv
"""

import sys

import numpy as np


def vibration(steps, seed, knocks=0):
    """Two harmonics of a speed that drifts, noise, and `knocks` short rings."""
    rng = np.random.default_rng(seed)
    drift = np.sin(np.arange(steps) / 300 + rng.uniform(0, 6))
    angle = np.cumsum(0.35 + 0.02 * drift)
    signal = np.sin(angle) + 0.4 * np.sin(2 * angle + 1) + 0.03 * rng.normal(size=steps)
    ring = np.sin(2.1 * np.arange(24)) * np.exp(-np.arange(24) / 6)
    for start in rng.integers(steps - len(ring), size=knocks):
        signal[start : start + len(ring)] += rng.uniform(0.3, 1.0) * ring
    return signal


if __name__ == "__main__":
    steps, seed = int(sys.argv[1]), int(sys.argv[2])
    signal = vibration(steps, seed, knocks=steps // 150)
    np.savetxt(sys.argv[3], signal, "%.4f", header="acceleration", comments="")
