import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from neurofab.model import CheckFailed, InputError, Layer, Network, compare, quantize, sqnr_db
from neurofab.model.activations import DEFINITIONS
from neurofab.model.training.trainer import Recipe, fit_network
from support import random_network, random_rows


def unseen_db(network, fixed, rows):
    return sqnr_db(network.predict(rows), fixed.predict(rows))


def test_sqnr_is_that_of_the_worst_output():
    reference = np.array([[1.0, 1000.0], [-1.0, -1000.0]])
    assert sqnr_db(reference, reference + 0.1) == pytest.approx(20)
    assert sqnr_db(reference, reference + 0.1, pooled=True) == pytest.approx(76.99, abs=0.01)
    assert sqnr_db(np.full((3, 1), 5.0), np.full((3, 1), 5.01)) == pytest.approx(40)


@pytest.mark.parametrize("activation", DEFINITIONS)
@pytest.mark.parametrize("target", [25, 40, 60])
def test_the_target_holds_on_unseen_rows_with_little_to_spare(activation, target):
    network = random_network([6, 24, 12, 3], activation, seed=target)
    fixed = quantize(network, random_rows(1000, 6), sqnr=target)
    assert (
        target <= unseen_db(network, fixed, random_rows(3000, 6, seed=7)) < target + 12
    )  # two bits


def test_inputs_and_outputs_of_very_different_sizes_keep_their_accuracy():
    scales = np.array([0.01, 1, 50, 3000])
    network = random_network([4, 16, 2]).scaled(0, 1 / scales, [0.001, 2000])
    fixed = quantize(network, random_rows(1000, 4) * scales)
    assert unseen_db(network, fixed, random_rows(2000, 4, seed=5) * scales) >= 40
    assert max(each.width for each in fixed.input_formats) <= 14


def test_a_small_signal_on_a_large_offset_widens_no_weight():
    offset = np.array([1000.0, 0, 0])
    network = random_network([3, 16, 2]).scaled(offset)
    fixed = quantize(network, random_rows(1000, 3) + offset)
    assert unseen_db(network, fixed, random_rows(2000, 3, seed=5) + offset) >= 40
    assert fixed.layers[0].weight_bits <= 13


@pytest.mark.parametrize("arch", ["folded", "unrolled"])
@pytest.mark.parametrize("constant", [0.0, 2.0])
def test_an_input_that_was_constant_still_works(constant, arch):
    network, x = random_network([4, 16, 2]), random_rows(1000, 4)
    x[:, 2] = constant
    fixed = quantize(network, x, arch=arch)
    x[:, 2] += random_rows(1000, 1, seed=3)[:, 0]
    assert unseen_db(network, fixed, x) >= 39 and not fixed.run(x)[1].any()


def test_ranges_alone_cover_their_corners():
    network = random_network([12, 30, 30, 2])
    fixed = quantize(network, input_range=(-1, 1))
    corners = np.sign(random_rows(2000, 12))
    assert unseen_db(network, fixed, corners) >= 40 and not fixed.run(corners)[1].any()


def test_given_both_the_ranges_set_the_input_limits(caplog):
    x = random_rows(500, 3) / 10
    fixed = quantize(random_network([3, 8, 1]), x, input_range=(-7, 7))
    assert {(each.signed, each.integer) for each in fixed.input_formats} == {(True, 4)}
    with pytest.raises(CheckFailed, match="out of reach"):
        quantize(random_network([3, 8, 1]), x, input_range=(0, 1))
    assert "outside its range 0:1" in caplog.text


def test_a_few_rows_are_filled_in_from_their_range():
    network = random_network([2, 8, 2], "tanh")
    fixed = quantize(network, [[0, 0], [0, 1], [1, 0], [1, 1]])
    assert unseen_db(network, fixed, np.random.default_rng(4).random((500, 2))) >= 40


def test_bits_sets_every_width():
    fixed = quantize(
        random_network([5, 9, 9, 2], ["relu", "tanh", "linear"]), random_rows(300, 5), bits=8
    )
    formats = [*fixed.input_formats, *(each for layer in fixed.layers for each in layer.outputs)]
    assert {each.width for each in formats} == {8}
    assert {layer.weight_bits for layer in fixed.layers} == {8}


@pytest.mark.parametrize("last", ["linear", "relu", "tanh", "leaky_relu:0.2"])
@pytest.mark.parametrize("pinned", ["Q5.11,Q5.11", "Q5.11,Q8.20"])
def test_pinned_formats_are_kept(last, pinned):
    network, x = random_network([3, 8, 2], ["relu", last], seed=2), random_rows(500, 3)
    fixed = quantize(network, x, input_format="Q4.12", output_format=pinned)
    assert list(map(str, fixed.input_formats)) == ["Q4.12"] * 3
    assert ",".join(map(str, fixed.output_formats)) == pinned
    assert unseen_db(network, fixed, x) >= 40


def test_a_gain_after_tanh_is_folded_in():
    plain, x = random_network([3, 8, 2], ["relu", "tanh"]), random_rows(500, 3)
    network = plain.scaled([1, 2, 3], 0.5, [48, -3])
    assert network.predict(x) == pytest.approx(plain.predict((x - [1, 2, 3]) * 0.5) * [48, -3])
    assert unseen_db(network, quantize(network, x), x) >= 40


def test_dead_layers_and_constant_outputs_are_no_obstacle():
    network = Network(
        [Layer(np.zeros((2, 3)), [-1, -1, 0], "relu"), Layer(np.ones((3, 2)), [0, 7])]
    )
    fixed = quantize(network, random_rows(200, 2))
    assert fixed.predict([0.3, 0.1]) == pytest.approx([0, 7], abs=0.01)


def test_relu_and_flat_tails_are_no_overflow_but_clipping_is():
    network = Network([Layer([[30.0, 30.0]], [0, 0], "sigmoid"), Layer([[1.0], [-3]], [1], "relu")])
    fixed = quantize(network, input_range=(-1, 1))
    x = np.array([[-1.0], [1.0], [100.0]])
    assert fixed.run(x)[1].tolist() == [False, False, True]
    assert [layer.clipped for layer in compare(network, fixed, x).layers] == [1, 0, 0]


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"bits": 8.0}, "an integer from 2 to 28, not 8.0"),
        ({"input_range": "0:1"}, "as two numbers"),
        ({"input_range": (0, 1, 2)}, "as two numbers"),
        ({"input_range": [(0, 1), (0, 1, 2)]}, "as two numbers"),
        ({"output_format": []}, "one output format, not 0"),
    ],
)
def test_a_keyword_of_the_wrong_kind_is_named(choices, cause):
    with pytest.raises(InputError, match=cause):
        quantize(random_network([3, 2], "linear", softmax=True), random_rows(50, 3), **choices)


def test_long_jobs_keep_to_one_thread_and_restore_the_others(monkeypatch):
    def threads():
        return {each["num_threads"] for each in threadpool_info()}

    seen, forward = set(), Network.forward
    monkeypatch.setattr(
        Network, "forward", lambda *x, **y: seen.update(threads()) or forward(*x, **y)
    )
    network, x = random_network([3, 4, 1]), random_rows(50, 3)
    with threadpool_limits(2):
        quantize(network, x, bits=8)
        fit_network(network, x, x[:, :1], Recipe(passes=1))
        assert seen == {1} and 2 in threads()


def test_what_cannot_be_done_is_refused():
    network, x = random_network([3, 4, 1]), random_rows(300, 3)
    with pytest.raises(InputError, match="--data"):
        quantize(network)
    with pytest.raises(CheckFailed, match="out of reach"):
        quantize(network, x, sqnr=250)
    with pytest.raises(CheckFailed, match="pin port formats"):
        quantize(network, x, input_format="Q3.1")
