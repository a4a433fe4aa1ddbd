"""Made-up guitar notes at 48 kHz, and what a simple overdrive circuit makes of them.

python circuit.py STEPS SEED OUT.csv
"""

import sys

import numpy as np

RATE = 48_000


def notes(steps, seed):
    """Plucked strings of any pitch and loudness, which overlap, over a little noise."""
    rng, time = np.random.default_rng(seed), np.arange(4000) / RATE
    sound = 0.003 * rng.normal(size=steps + len(time))
    for start in rng.integers(steps, size=steps // 500):
        pitch, loudness = 80 * 2 ** rng.uniform(0, 4), 10 ** rng.uniform(-1.3, -0.4)
        for harmonic in range(1, 6):
            wave = np.sin(2 * np.pi * harmonic * pitch * time) * np.exp(-time * 60 * harmonic**0.5)
            sound[start : start + len(time)] += loudness * rng.normal() / harmonic * wave
    return np.tanh(sound[:steps])


def overdrive(sound):
    """A high-pass filter, a clipper whose bias shifts with the loudness, and a low-pass filter."""
    bass = level = out = 0.0
    result = []
    for sample in sound:
        bass += 0.03 * (sample - bass)
        level += 0.02 * (abs(sample - bass) - level)
        clipped = np.tanh(6 * (sample - bass) + 2 * level) - np.tanh(2 * level)
        out += 0.35 * (0.7 * clipped - out)
        result.append(out)
    return np.array(result)


if __name__ == "__main__":
    sound = notes(int(sys.argv[1]), int(sys.argv[2]))
    table = np.column_stack([sound, overdrive(sound)])
    np.savetxt(sys.argv[3], table, "%.5f", ",", header="guitar,target", comments="")
