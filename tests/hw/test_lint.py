import re
import subprocess

import pytest

from graphs import random_fixed_graph
from neurofab import flow
from neurofab.hw import Design, plan_unrolled
from neurofab.sim.simulators import ensure_simulator, is_available
from support import random_network, random_rows

needs_verilator = pytest.mark.skipif(
    not is_available("verilator"), reason="Verilator is not installed"
)
DESIGNS = [
    {"reloadable": True, "lanes": 2},
    {"bus": "axi-lite", "output": "argmax"},
    {"interval": 6},
    {"arch": "unrolled", "bits": 6},
]


@pytest.fixture(scope="module", params=DESIGNS, ids=lambda options: next(iter(options)))
def source(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("core")
    network = random_network([4, 7, 5, 3], ["tanh", "relu", "linear"], softmax=True)
    flow.build(network, random_rows(200, 4), folder, simulate=False, **request.param)
    return folder / "rtl/mlp.v"


def assert_clean(source):
    ensure_simulator("verilator")
    result = subprocess.run(
        ["verilator", "--lint-only", "-Wall", source], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")


@needs_verilator
def test_verilator_finds_nothing_beyond_the_waivers(source):
    assert_clean(source)


@needs_verilator
@pytest.mark.parametrize("seed", range(4))
def test_nor_in_an_unrolled_core_with_products_and_state(tmp_path, seed):
    plan = plan_unrolled(random_fixed_graph(seed, "delayed", most_size=4, most_bits=22))
    (tmp_path / "core.v").write_text(Design("core", plan).verilog())
    assert_clean(tmp_path / "core.v")


def test_every_register_has_a_readable_name(source):
    names = re.findall(r"^ *reg (?:signed )?(?:\[\d+:0\] )?(\S+) += ", source.read_text(), re.M)
    assert len(names) > 30 and not [name for name in names if "$signal" in name or name[0] == "_"]
