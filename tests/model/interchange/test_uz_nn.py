import numpy as np
import pytest

from neurofab.model import network
from neurofab.model.errors import InputError
from neurofab.model.interchange.loading import load


def write(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.csv").write_bytes(text.encode())
    return folder


def test_published_result(shared_models):
    example = load(shared_models / "ultrazohm/full_example", "relu,relu,linear")
    assert example.predict(np.arange(1, 14)) == pytest.approx([-16.9714], abs=5e-5)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("mlp_three_layer", (13, 64, 64, 64, 4)),
        ("ddpg_pmsm", (7, 100, 2)),
        ("iemdc", (9, 64, 64, 64, 2)),
    ],
)
def test_published_shapes(shared_models, name, sizes):
    assert load(shared_models / "ultrazohm" / name, ["relu"] * (len(sizes) - 1)).sizes == sizes


def test_layers_sort_by_number_and_other_files_are_ignored(tmp_path):
    for bias, name in enumerate([*range(1, 12), "out"]):
        write(tmp_path, **{f"Weights_Layer_{name}": "1", f"Bias_Layer_{name}": str(bias)})
    write(tmp_path, inputs="x", **{"._Bias_Layer_1": "\0"})
    (tmp_path / "layer1_weights.h").write_text("float w[];")
    assert [each.bias[0] for each in load(tmp_path, ["relu"] * 12).layers] == list(range(12))


@pytest.mark.parametrize(
    "text",
    [
        "0.5f,-1.F,2e-3f,4,5,6,\r\n",
        "\ufeff0.5, -1,\n\n0.002, 4,\n5, 6\n,,\n",
        "0.5,-1\n0.002,4\n5,6",
        "# numpy\n0.5 -1\n0.002\t4\n5 6",
        "0,5;-1\n0,002;4\n5;6",
        '/* a,\nb */ "0.5",-1, // c\n.002,4,5,6',
    ],
)
def test_ways_to_write_the_same_weights(tmp_path, text):
    write(tmp_path, layer1_weights=text, layer1_bias="0,0")
    assert load(tmp_path, "relu").layers[0].weights.tolist() == [[0.5, -1], [0.002, 4], [5, 6]]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"layer2_bias": "1"}, "layer2_bias.csv has no weights file"),
        ({"layer2_weights": "1"}, "layer2_weights.csv has no bias file"),
        ({"layer3_weights": "1,1", "layer3_bias": "1"}, "layer 2 has no files"),
        ({"critic_layer2_weights": "1,1", "critic_layer2_bias": "1"}, "two networks"),
        ({"Layer_01_Bias": "1,1"}, "two networks"),
        ({"layer2_weights": "1,1,1,1", "layer2_bias": "1"}, "4 weights.*need 2 x 1"),
        ({"layer1_weights": "1,2,3"}, "3 weights.*multiple of 2"),
        ({"layer1_weights": "1,2,3\n4,5,6"}, "transpose"),
        ({"layer1_weights": "0,5\n1,5"}, "one number or two"),
        ({"layer1_weights": '"0,5","1,5"'}, "line 1, column 1"),
        ({"layer1_weights": "1,2,\n3,,4"}, "layer1_weights.csv: line 2, column 2.*missing"),
        ({"layer1_weights": "1,nan"}, "column 2: 'nan'"),
        ({"layer1_bias": ""}, "layer1_bias.csv: the file is empty"),
        ({"layer1_bias": ",\n"}, "no numbers"),
    ],
)
def test_refusals(tmp_path, files, cause):
    write(tmp_path, **{"layer1_weights": "1,2", "layer1_bias": "0,0", **files})
    with pytest.raises(InputError, match=cause):
        load(tmp_path, "relu")


def test_a_folder_without_a_network(tmp_path):
    with pytest.raises(InputError, match="no uz_nn files"):
        load(tmp_path, "relu")


def test_size_is_checked_before_parsing(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "MAX_PARAMETERS", 5)
    write(tmp_path, layer1_weights="x," * 10, layer1_bias="0")
    with pytest.raises(InputError, match="past the limit"):
        load(tmp_path, "relu")
