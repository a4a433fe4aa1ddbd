import numpy as np
import pytest

from graphs import KINDS, random_fixed_graph
from neurofab.hw.ports import Port
from neurofab.sim.corners import worst_corners
from neurofab.sim.stimulus import DATA, least_vectors, make_stimulus
from support import fixed_window, random_rows


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [1, 2, 7, 40, 300])
def test_the_sequences_make_up_the_count_and_fit_the_lanes(kind, count):
    for seed in range(10):
        fixed = random_fixed_graph(seed, kind)
        port = Port(fixed.input_formats, 1)
        stimulus = make_stimulus(fixed, port, random_rows(50, fixed.ports[0]), count)
        assert [row for each in stimulus.sequences for row in each] == list(range(count))
        assert len(stimulus.kinds) == len(stimulus.codes) == count
        assert (np.clip(stimulus.codes, *port.lane_limits()) == stimulus.codes).all()


@pytest.mark.parametrize("shape", [(1000, 1), (50, 20, 1)])
def test_a_long_window_is_filled_and_its_flag_is_seen_to_end(shape):
    fixed, rows = fixed_window(300, 14), random_rows(1000, 1).reshape(shape)
    stimulus = make_stimulus(fixed, Port(fixed.input_formats, 1), rows, least_vectors(fixed.wiring))
    data = stimulus.kinds.count(DATA)
    assert (stimulus.codes[:data] == fixed.encode(rows.reshape(-1, 1)[:data])).all()
    assert [start for start in stimulus.starts if start < data] == [*range(0, data, shape[-2])]
    flags = [fixed.run_codes(stimulus.codes[each])[1].tolist() for each in stimulus.sequences]
    assert [False, *[True] * 300, False] in [each[:302] for each in flags]
    assert sum(map(sum, flags)) < len(stimulus.codes) / 2


def test_corners_reach_the_limits_of_a_windows_sums():
    fixed = fixed_window(9, 16)
    corners = worst_corners(fixed, 99, 9, np.random.default_rng(0))
    last = fixed.run_codes(corners)[0][:, -1]
    assert len(corners) == 4
    assert np.array_equal([last.min(axis=0), last.max(axis=0)], fixed.layers[0].product_limits)
