import numpy as np
import pytest

from neurofab import flow
from neurofab.hw import plan_folded, plan_unrolled
from neurofab.model import CheckFailed, Dataset, Format, compare, quantize, sqnr_db
from neurofab.model.formats import describe_formats
from support import ROOT, random_network, random_rows

RNG = np.random.default_rng


def names(formats):
    return sorted(set(map(str, formats)))


def test_the_digits_have_one_whole_format_and_no_overflow(tmp_path):
    digits = ROOT / "examples/digits"
    built = flow.build(digits / "digits.onnx", digits / "digits.csv", tmp_path, simulate=False)
    assert set(built.manifest["input"]["formats"]) == {"UQ5.0"}
    assert built.manifest["accuracy"]["held_out"]
    assert flow.predict(tmp_path, digits / "digits.csv").overflowed_rows == 0


@pytest.mark.parametrize("scales", [[1, 1, 1, 1], [1, 2, 0.5, 4], [1, 3, 0.3, 8]])
def test_ports_of_like_size_share_a_format(scales):
    network = random_network([4, 16, 3]).scaled(0, np.divide(1, scales), scales[:3])
    fixed = quantize(network, random_rows(2000, 4) * scales)
    unseen = random_rows(2000, 4, seed=5) * scales
    assert len(set(fixed.input_formats)) == len(set(fixed.output_formats)) == 1
    assert plan_folded(fixed).input.lane_bits == 16
    assert sqnr_db(network.predict(unseen), fixed.predict(unseen)) >= 40


@pytest.mark.parametrize(
    ("low", "high", "options", "wanted"),
    [
        (0, 255, {}, "UQ8.0"),
        (0, 1, {}, "UQ1.0"),
        (-1000, 1000, {"sqnr": 25}, "Q12.0"),
        (0, 100, {"bits": 10}, "UQ10.0"),
        (0, 100, {"input_range": (0, 127), "reloadable": True}, "UQ7.0"),
    ],
)
def test_whole_numbers_are_their_own_codes(low, high, options, wanted):
    rows = RNG(0).integers(low, high + 1, (2000, 6))
    fixed = quantize(random_network([6, 8, 2]).scaled(0, 1 / high), rows, **options)
    assert names(fixed.input_formats) == [wanted] and (fixed.encode(rows) == rows).all()


def test_whole_numbers_keep_their_codes_beside_fine_ones():
    rows = np.c_[RNG(0).integers(0, 4096, 2000), random_rows(2000, 1), RNG(1).integers(1, 7, 2000)]
    network = random_network([3, 16, 2]).scaled(rows.mean(axis=0), 1 / rows.std(axis=0))
    fractions = [each.fraction for each in quantize(network, rows).input_formats]
    assert fractions[0] == fractions[2] == 0 < fractions[1]


def test_a_setpoint_that_seldom_changed_is_not_taken_for_a_count():
    rows = random_rows(1000, 3)
    rows[:, 0] = np.repeat([0, 2, 1, 3], 250)
    network = random_network([3, 16, 2])
    fixed = quantize(network, rows, arch="unrolled")
    rows[:, 0] = rows[:, 0] * 0.8 + 0.3
    assert sqnr_db(network.predict(rows), fixed.predict(rows)) >= 37


def test_plain_ports_never_cost_more_dsp_blocks():
    rows = np.c_[RNG(0).integers(0, 300_000, 2000), RNG(1).integers(0, 2, 2000)]
    network = random_network([2, 16, 2]).scaled(rows.mean(axis=0), 1 / rows.std(axis=0))
    first = quantize(network, rows).layers[0]
    assert max(first.weight_bits, *(each.signed_width for each in first.inputs)) <= 18


@pytest.mark.parametrize("arch", ["folded", "unrolled"])
@pytest.mark.parametrize(
    ("last", "scale", "offset", "integer"),
    [("tanh", 1, 0, "Q1"), ("tanh", 24, 0, "Q6"), ("tanh", 32, 0, "Q6"), ("hardtanh", 4, 4, "UQ3")],
)
def test_a_bounded_output_has_no_needless_integer_bits(arch, last, scale, offset, integer):
    plain = random_network([3, 8, 2], ["relu", last]).scaled(input_scale=5)
    network, rows = plain.scaled(0, 1, scale, offset), random_rows(1000, 3)
    assert network.predict(rows) == pytest.approx(plain.predict(rows) * scale + offset)
    fixed = quantize(network, rows, arch=arch, sqnr=30)
    assert {str(each).partition(".")[0] for each in fixed.output_formats} == {integer}
    assert not fixed.run(rows)[1].any()


@pytest.mark.parametrize("last", ["linear", "relu"])
def test_an_output_offset_is_added_after_the_scale(last):
    plain, rows = random_network([3, 8, 2], ["tanh", last]), random_rows(50, 3)
    network = plain.scaled(output_scale=[2, 3], output_offset=[-10, 0.5])
    assert network.predict(rows) == pytest.approx(plain.predict(rows) * [2, 3] + [-10, 0.5])


@pytest.mark.parametrize(("format", "lane"), [("Q4.4", 8), ("Q4.5", 16), ("Q4.13", 32)])
@pytest.mark.parametrize("plan", [plan_folded, plan_unrolled])
def test_lanes_have_8_16_or_32_bits(plan, format, lane):
    fixed = quantize(random_network([3, 2]), random_rows(200, 3), input_format=format, bits=8)
    assert plan(fixed).input.lane_bits == lane


def test_an_input_that_does_not_fit_its_pinned_format_is_named(tmp_path, caplog):
    rows = random_rows(500, 3) * [1, 1000, 1]
    data = Dataset(rows, input_names=("id", "rpm", "iq"))
    network = random_network([3, 8, 2]).scaled(0, [1, 0.001, 1])
    with pytest.raises(CheckFailed, match=r"input 2 \('rpm'\) runs from .* format Q6.10"):
        flow.build(network, data, tmp_path, input_format="Q6.10", simulate=False)
    caplog.clear()
    flow.build(network, data, tmp_path, input_format="Q6.10", bits=16, simulate=False)
    assert "input 2 ('rpm')" in caplog.text and "'id'" not in caplog.text


def test_a_list_of_formats_says_which_port_has_which():
    formats = [Format.parse(each) for each in ("Q4.8", "Q4.8", "UQ6.2")]
    assert describe_formats(formats) == "[0..1]=Q4.8, [2]=UQ6.2"
    assert describe_formats(formats[:2]) == "Q4.8"
    assert describe_formats(formats * 9) == "2 formats of 8 to 12 bits"


def test_only_a_classifier_has_a_top_1_agreement():
    rows = random_rows(300, 3)
    for output, classifies in (("values", False), ("logits", True)):
        network = random_network([3, 8, 4])
        agreement = compare(network, quantize(network, rows, output=output), rows).top1_agreement
        assert (agreement is not None) == classifies
