"""The unrolled core's student: what it prunes, how it lands, and what its ports take."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from neurofab.model import Format, InputError, Layer, Network, quantize, sqnr_db
from neurofab.model.activations import DEFINITIONS
from neurofab.model.quantizer.sparse import search
from neurofab.model.quantizer.sparse.costs import unshared_luts
from neurofab.model.training.adam import Adam
from support import random_network, random_rows

NETWORK = random_network([6, 16, 3])
ROWS, FRESH = (np.random.default_rng(seed).uniform(-1, 1, (8000, 6)) for seed in (0, 1))


def unrolled(network=NETWORK, rows=ROWS, **options):
    return quantize(network, rows, arch="unrolled", **options)


def fresh_db(fixed, network=NETWORK, rows=FRESH):
    return sqnr_db(network.predict(rows), fixed.predict(rows))


@pytest.mark.parametrize("target", [15, 25, 40])
def test_it_lands_close_above_the_target(target):
    assert target <= fresh_db(unrolled(sqnr=target)) < target + 1.5


def test_the_same_inputs_give_the_same_core_on_any_number_of_threads():
    found = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(unrolled(sqnr=20, effort=0.3))
    assert found[0].formats == found[1].formats
    for one, other in zip(*(each.layers for each in found), strict=True):
        assert (one.weights == other.weights).all() and (one.bias == other.bias).all()


def test_the_fixed_network_has_just_the_values_that_the_student_was_trained_with(monkeypatch):
    lower, errors = search.SparseLowering.fixed, []

    def compared(self, student):
        fixed, rows = lower(self, student), student.run.batch.inputs[:500]
        ((_, stages),) = fixed.traces(rows)
        for stage, formats, values in zip(stages[1:2], fixed.formats[1:], student.run.values[1:]):  # noqa: B905
            actual = stage.codes.T * [each.step for each in formats]
            errors.append(np.mean(actual != values[:500], where=fixed.layers[1].weights.any(1)))
        return fixed

    monkeypatch.setattr(search.SparseLowering, "fixed", compared)
    unrolled(sqnr=15, effort=0.3)
    assert errors and max(errors) < 0.001  # the student's sums are float32


def test_faint_inputs_and_neurons_go_and_a_switch_gets_one_bit():
    first, last = NETWORK.layers
    gains = np.array([1, 1, 1, 1, 0.002, 0.002])[:, None]
    faint = np.where(np.arange(16) < 10, 1, 0.002)[:, None]
    network = Network(
        [Layer(first.weights * gains, first.bias, "relu"), Layer(last.weights * faint, last.bias)]
    )
    rows = ROWS.copy()
    rows[:, 0] = rows[:, 0] > 0
    fixed = unrolled(network, rows, sqnr=20)
    assert not fixed.layers[0].weights[4:].any() and not fixed.layers[0].weights[:, 10:].any()
    assert fixed.layers[0].weights[0].any() and fixed.step_formats[0].width == 1


@pytest.mark.parametrize("name", DEFINITIONS)
def test_every_activation_retrains_to_less_logic(name, caplog):
    network = random_network([6, 8, 2], [name, "linear"])
    fixed = unrolled(network, sqnr=22, effort=0.6)
    assert fresh_db(fixed, network) >= 22 and not caplog.records
    assert unshared_luts(fixed) < 0.75 * unshared_luts(quantize(network, ROWS, sqnr=22))


def test_inputs_share_a_format_whose_spare_bits_are_not_read():
    scales = np.array([1, 1, 2, 2, 0.5, 0.5])
    network = NETWORK.scaled(input_scale=1 / scales)
    fixed = unrolled(network, ROWS * scales, sqnr=15)
    assert len(set(fixed.input_formats)) == 1 and fixed.input_formats[0].width == 8
    assert max(each.width for each in fixed.step_formats) < 7


def test_an_input_far_past_its_own_range_is_flagged_though_its_port_holds_it():
    scales = np.array([1, 1, 1, 1, 1, 16])
    fixed = unrolled(NETWORK.scaled(input_scale=1 / scales), ROWS * scales, sqnr=35, effort=0.3)
    assert len(set(fixed.input_formats)) == 1 and fixed.input_formats[0].max_value > 16
    assert fixed.run(np.eye(6) * 9)[1].tolist() == [True] * 5 + [False]
    assert not fixed.run(FRESH * scales)[1].any()


def test_a_wide_pinned_port_costs_no_more_logic():
    free, pinned = (unrolled(sqnr=20, input_format=each) for each in (None, "Q4.20"))
    assert set(pinned.input_formats) == {Format.parse("Q4.20")} and fresh_db(pinned) >= 20
    assert unshared_luts(pinned) < 1.15 * unshared_luts(free)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_units_of_the_data_do_not_matter(scale, caplog):
    network = NETWORK.scaled(1000 * scale, 1 / scale, scale)
    fixed = unrolled(network, (ROWS + 1000) * scale, sqnr=25, effort=0.5)
    assert fresh_db(fixed, network, (FRESH + 1000) * scale) >= 25 and not caplog.records


def test_more_effort_buys_less_logic():
    network = random_network([6, 24, 12, 2])
    quick, slow = (unrolled(network, sqnr=15, effort=each) for each in (0.02, 0.7))
    assert unshared_luts(slow) < 0.9 * unshared_luts(quick)


@pytest.mark.parametrize("effort", [0, -1, float("nan"), 1e9])
def test_a_bad_effort_is_refused(effort):
    with pytest.raises(InputError, match="effort"):
        unrolled(rows=random_rows(10, 6), effort=effort)


def test_a_wild_batch_reaches_the_optimiser_at_a_bounded_length(monkeypatch):
    gradient, direction, lengths = search.Student.gradient, Adam.direction, []

    def surging(self, centres):
        return gradient(self, centres) * (1e4 if len(lengths) % 100 == 99 else 1)

    def recording(self, slopes, least):
        lengths.append(np.linalg.norm(slopes[0]))
        return direction(self, slopes, least)

    monkeypatch.setattr(search.Student, "gradient", surging)
    monkeypatch.setattr(Adam, "direction", recording)
    unrolled(sqnr=30, effort=0.3)
    assert 2 < max(lengths) / np.median(lengths) < 100


def test_a_student_that_passes_only_with_many_more_digits_gets_a_rival(monkeypatch):
    roundings, large = search._roundings, unrolled(sqnr=35, effort=0.3)

    def poor_at_first(*arguments):
        monkeypatch.setattr(search, "_roundings", roundings)
        return [(next(roundings(*arguments))[0], False), (large, True)]

    monkeypatch.setattr(search, "_roundings", poor_at_first)
    fixed = unrolled(sqnr=20, effort=0.3)
    assert fresh_db(fixed) >= 20 and unshared_luts(fixed) < 0.7 * unshared_luts(large)
