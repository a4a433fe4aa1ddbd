"""The promise for networks that take sequences, or keep a state."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from graphs import Builder, autoencoder_score, recurrent
from neurofab.flow.building import fit_options
from neurofab.flow.options import BuildOptions
from neurofab.model import InputError, Layer, compare, quantize, sqnr_db
from neurofab.model.data import Dataset
from neurofab.model.quantizer.promise.stretches import Stretching
from support import random_network, random_rows


def signal(count, inputs=2, seed=1):
    return lfilter([0.44], [1, -0.9], random_rows(count, inputs, seed), axis=0)


def fitted(network, x, **options):
    return fit_options(network, x if x is None else Dataset(x), BuildOptions(**options))


def leaky_sum(keep):
    made = Builder(1)
    total = made.add(Layer([[0.01], [keep]], [0]), made.x, made.earlier(1, 1))
    made.add(Layer([[1.0]], [0]), total)
    return made.network()


@pytest.mark.parametrize(("cell", "sizes"), [("rnn", [6]), ("gru", [6]), ("lstm", [6, 4])])
def test_a_recurrence_keeps_its_target_with_no_flag_in_16_bit_multipliers(cell, sizes):
    network = recurrent(cell, 2, sizes, 2)
    fixed = fitted(network, signal(2000), device="up5k").fixed
    found = compare(network, fixed, signal(20_000, seed=2).reshape(10, -1, 2))
    assert fixed.wiring.stateful and found.sqnr_db >= 40 and not found.overflowed_rows
    assert max(each.signed_width for formats in fixed.formats[:-1] for each in formats) <= 16
    units = {each.unit for layer in fixed.layers for each in layer.finishes} - {None}
    assert len(units) == len({each.function for each in units})


@pytest.mark.parametrize("shape", [(1200,), (3, 400), (40, 30)])
def test_held_out_steps_stay_in_time_order_with_their_targets(shape):
    network, x = recurrent("rnn", 2, [4], 1), signal(1200).reshape(*shape, 2)
    targets = x.reshape(-1, 2)[:, :1]
    result = fit_options(network, Dataset(x, targets=targets), BuildOptions())
    rows = result.rows
    assert result.held_out and rows.ndim == x.ndim and rows.size == x.size // 4
    steps = np.searchsorted(targets[:, 0], rows[..., 0], sorter=(order := targets[:, 0].argsort()))
    assert (np.diff(order[steps], axis=-1) == 1).all()
    own = rows.reshape(-1, 2)[:, :1]
    assert result.comparison == compare(result.reference, result.fixed, rows, targets=own)


def test_a_state_that_drifts_through_the_whole_log_fits_and_keeps_the_target():
    network, x = leaky_sum(1.0), 0.3 + random_rows(6000, 1)
    found = compare(network, fitted(network, x).fixed, x)
    assert found.sqnr_db >= 40 and not found.overflowed_rows


def test_the_warm_up_follows_how_fast_a_network_forgets():
    x = random_rows(4000, 1)
    for keep in (0.8, 0.96):
        wanted = np.log(0.02) / np.log(keep)
        assert Stretching.of(leaky_sum(keep), x).warm_up == pytest.approx(wanted, rel=0.25)


def test_a_range_alone_holds_noise_and_inputs_that_rest():
    network = leaky_sum(0.97)
    result = fitted(network, None, input_range=(-1, 1))
    noise = np.random.default_rng(3).uniform(-1, 1, (3000, 1))
    assert compare(network, result.fixed, noise).sqnr_db >= 40
    assert not result.fixed.run(np.ones((1000, 1)))[1].any()


@pytest.mark.parametrize("arch", ["folded", "unrolled"])
def test_the_answers_to_an_empty_window_hide_no_later_error(arch):
    network = random_network([8, 10, 1]).scaled(input_offset=40).windowed(8)
    fixed, fresh = quantize(network, 40 + signal(2000, 1), arch=arch), 40 + signal(5000, 1, seed=2)
    outputs, flagged = fixed.run(fresh)
    assert sqnr_db(network.predict(fresh)[8:], outputs[8:]) >= 40 and not flagged.any()


def test_markers_in_a_log_are_named_and_hide_no_error():
    network, x = autoencoder_score(4, 3).windowed(4), signal(2000, 1)
    x[700] = -60
    result = fitted(network, x)
    assert {701, 702, 703, 704} <= {
        *result.audit.dominant_rows
    } and result.audit.dominant_count < 20
    assert compare(network, result.fixed, signal(4000, 1, seed=2)).sqnr_db >= 40


@pytest.mark.parametrize(
    "network", [recurrent("rnn", 2, [4], 1), random_network([6, 8, 1]).windowed(3)]
)
def test_the_largest_error_holds_for_any_sequence_and_the_worst_one_is_reported(network):
    result = fitted(network, signal(600).clip(-2, 2), max_error=0.02, input_range=(-2, 2))

    def errors(x):
        outputs, flagged = result.fixed.run(x)
        return np.abs(outputs - network.predict(x))[..., 0] * ~flagged

    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (2000, 20, 2))
    for _ in range(20):
        x = np.repeat(x[np.argsort(-errors(x).max(axis=1))[:20]], 25, axis=0)
        x = np.clip(x + rng.normal(0, 0.5, x.shape) * (rng.random(x.shape) < 0.1), -2, 2)
    assert 0.004 < errors(x).max() <= 0.02
    worst = np.reshape(result.audit.worst_input, (-1, 2))
    assert errors(worst)[-1] == pytest.approx(result.audit.worst_errors[0])


def test_all_steps_of_a_sequence_share_their_formats():
    network = recurrent("gru", 2, [4], 1, steps=3)
    rows = random_rows(500, 6) * [1, 1, 1, 1, 9, 1]
    fixed = quantize(network, rows)
    assert fixed.input_formats == fixed.step_formats * 3 and not fixed.run(rows)[1].any()
    ranges, formats = [(-1, 1), (0, 30)], ["Q2.10", "UQ5.10"]
    made = [quantize(network, input_range=ranges * k, input_format=formats * k) for k in (1, 3)]
    assert [*map(str, made[0].step_formats)] == formats
    assert np.array_equal(*(each.predict(rows) for each in made))
    for wrong, message in (
        ({"input_range": ranges * 2}, "give 1, 2 or 6 pairs"),
        ({"input_format": formats * 2}, "give 1, 2 or 6 formats"),
        ({"input_format": [*formats * 2, *formats[::-1]]}, "all steps share"),
    ):
        with pytest.raises(InputError, match=message):
            quantize(network, rows, **wrong)


def test_a_bit_count_holds_for_every_value_of_a_loop():
    network = replace(recurrent("lstm", 2, [4], 3), softmax=True)
    fixed = quantize(network, signal(500), bits=11)
    assert {each.width for formats in fixed.formats for each in formats} == {11}
    assert compare(network, fixed, signal(500, seed=2)).sqnr_db > 25


def test_a_long_window_and_a_log_that_rests_build():
    network = random_network([200, 4, 1]).windowed(200)
    result = fitted(network, signal(3000, 1))
    assert compare(network, result.fixed, signal(3000, 1, seed=2)).sqnr_db >= 40
    assert len(result.audit.worst_input) == 200
    assert fitted(recurrent("lstm", 2, [4], 1), np.ones((300, 2))).comparison.sqnr_db >= 40
