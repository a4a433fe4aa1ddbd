import json
import shutil
import subprocess

import numpy as np
import pytest

from neurofab.cli import main
from neurofab.flow import BuildFolder, save_model
from neurofab.model import load
from support import ROOT, plain_integers, random_network, snapshot

MODEL, DATA = ROOT / "examples/digits/digits.onnx", ROOT / "examples/digits/digits.csv"
TABLE = np.loadtxt(DATA, delimiter=",")


def run(capsys, *arguments):
    status = main([*map(str, arguments), "--json"])
    return status, json.loads(capsys.readouterr().out)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    arguments = [
        "build",
        MODEL,
        "--data",
        DATA,
        "--output",
        "logits",
        "-o",
        folder,
        "--vectors",
        60,
    ]
    assert main(list(map(str, arguments))) == 0
    return folder


def test_the_digits_example_verifies_at_its_target(digits):
    manifest = json.loads((digits / "manifest.json").read_text())
    assert manifest["accuracy"]["sqnr_db"] >= 40 and manifest["accuracy"]["held_out"]
    assert manifest["verification"]["latency_cycles"] == manifest["latency_cycles"]
    assert (len(manifest["input"]["formats"]), len(manifest["output"]["formats"])) == (64, 10)
    header = (digits / "rtl/digits.v").read_text().partition("module")[0]
    assert manifest["output"]["formats"][0] in header and f"{manifest['latency_cycles']} " in header


def test_predict_writes_exact_digits(digits, tmp_path, capsys):
    for model, expected in ((MODEL, load(MODEL)), (digits, BuildFolder(digits).fixed)):
        assert run(capsys, "predict", model, "--data", DATA, "-o", tmp_path / "y.csv")[0] == 0
        written = np.loadtxt(tmp_path / "y.csv", delimiter=",")
        assert (written == expected.predict(TABLE[:, :64])).all()


def test_predict_does_not_overwrite_its_data(digits, tmp_path, capsys):
    data = shutil.copy(DATA, tmp_path)
    assert run(capsys, "predict", digits, "--data", data, "-o", data)[0] == 2
    assert (tmp_path / DATA.name).read_bytes() == DATA.read_bytes()


def test_compare_agrees_with_a_direct_calculation(digits, capsys):
    status, result = run(capsys, "compare", digits, "--data", DATA)
    logits = load(MODEL).without_ending().predict(TABLE[:, :64])
    fixed = BuildFolder(digits).fixed.predict(TABLE[:, :64])
    db = 10 * np.log10(logits.var(axis=0).sum() / ((fixed - logits) ** 2).mean(axis=0).sum())
    assert status == 0 and result["sqnr_db"] == pytest.approx(db)
    assert result["layers"][-1]["sqnr_db"] == pytest.approx(db)
    assert result["outputs"][3]["max_error"] == pytest.approx(np.abs(fixed - logits)[:, 3].max())
    assert result["task"]["fixed_network"] == (fixed.argmax(axis=1) == TABLE[:, 64]).mean()
    assert [each["rows"] for each in result["classes"]] == np.bincount(logits.argmax(1)).tolist()
    assert main(["compare", str(digits), "--data", str(DATA)]) == 0
    assert f"{db:.1f} dB on 1797 rows" in capsys.readouterr().out


def test_inspect(capsys):
    status, result = run(capsys, "inspect", MODEL)
    assert (status, result["macs"], result["softmax"]) == (0, 64 * 32 + 32 * 10, True)
    assert main(["inspect", str(MODEL)]) == 0
    assert "64-32-10" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("gone.onnx --data digits.csv", 2, "gone.onnx"),
        ("cut.onnx --data digits.csv", 2, "cut.onnx"),
        ("digits.onnx --data gone.csv", 2, "gone.csv"),
        ("digits.onnx --data narrow.csv", 2, "64"),
        ("digits.onnx --data nan.csv", 2, "line 8"),
        ("digits.onnx", 2, "--input-range"),
        ("digits.onnx --data digits.csv --sqnr 250", 1, "out of reach"),
        ("digits.onnx --data digits.csv --sqnr 30 --bits 8", 2, "not both"),
        ("digits.onnx --input-range=1", 2, "LO:HI"),
        ("digits.onnx --input-range 0:1,0:2", 2, "1 or 64"),
        ("digits.onnx --data digits.csv --input-format Q9", 2, "Qm.n"),
        ("digits.onnx --data digits.csv --multipliers 0", 2, "at least 1"),
        ("digits.onnx --data digits.csv --name module", 2, "keyword"),
    ],
)
def test_a_failed_build_gives_one_line_and_keeps_the_earlier_one(
    digits, tmp_path, monkeypatch, capsys, arguments, status, cause
):
    monkeypatch.chdir(tmp_path)
    for path in (MODEL, DATA):
        shutil.copy(path, tmp_path)
    (tmp_path / "cut.onnx").write_bytes(MODEL.read_bytes()[:3000])
    np.savetxt("narrow.csv", TABLE[:, :60], fmt="%g", delimiter=",")
    np.savetxt("nan.csv", np.where(np.arange(1797)[:, None] == 7, np.nan, TABLE), "%g", ",")
    before = snapshot(digits)
    assert main(["build", *arguments.split(), "-o", str(digits)]) == status
    errors = [line for line in capsys.readouterr().err.splitlines() if "neurofab: " in line]
    assert len(errors) == 1 and cause in errors[0]
    assert snapshot(digits) == before


@pytest.mark.parametrize("name", ["manifest.json", "fixed.npz", "float.npz", "rows.npy"])
def test_a_cut_off_file_in_a_build_folder_is_named(digits, tmp_path, capsys, name):
    folder = shutil.copytree(digits, tmp_path / "copy")
    (folder / name).write_bytes((folder / name).read_bytes()[:300])
    status, result = run(capsys, "sim", folder)
    assert status == 2 and name in result["error"]


def test_predict_dumps_every_layers_codes(digits, tmp_path, capsys):
    arguments = ["--data", DATA, "-o", tmp_path / "y.csv", "--layers", tmp_path / "codes"]
    assert run(capsys, "predict", digits, *arguments)[0] == 0
    first, hidden, last = (
        np.loadtxt(tmp_path / f"codes/{name}.csv", int, delimiter=",")
        for name in ("input", "layer1", "layer2")
    )
    fixed = BuildFolder(digits).fixed
    assert hidden.shape == (1797, 32) and last[5].tolist() == plain_integers(fixed, first[5])[0]
    for model, cause in ((MODEL, "give a build folder"), (tmp_path / "typo", "no such file")):
        status, result = run(capsys, "predict", model, *arguments)
        assert status == 2 and cause in result["error"]


def test_names_that_look_like_code_stay_text(tmp_path, capsys):
    name = '<b>2 x*/".onnx'
    model, data = tmp_path / name.replace("/", "\N{DIVISION SLASH}"), tmp_path / "data.csv"
    shutil.copy(MODEL, model)
    header = ",".join('"' + f"{name}{k}".replace('"', '""') + '"' for k in range(64)) + ",label"
    np.savetxt(data, TABLE, "%d", ",", header=header, comments="", encoding="utf-8")
    status, result = run(capsys, "build", model, "--data", data, "-o", tmp_path, "--vectors", 5)
    assert (status, result["top"], result["verification"]["vectors"]) == (0, "b_2_x", 5)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;2 x*/&#34;.onnx7" in page and "<b>2 x" not in page
    if compiler := shutil.which("cc"):
        subprocess.run([compiler, "-fsyntax-only", "-Werror", tmp_path / "b_2_x.h"], check=True)


def test_build_prints_a_short_verdict(tmp_path, capsys):
    save_model(random_network([3, 8, 2]), tmp_path / "net.onnx")
    ports = ["--input-range=-1:1", "--input-format", "Q2.14,Q2.14,Q4.12", "--output-offset", "-5,5"]
    arguments = ["build", tmp_path / "net.onnx", *ports, "--max-error", "0.01,0.1", "--no-sim"]
    assert main([*map(str, arguments), "-o", str(tmp_path / "net")]) == 0
    lines = {line[:12].strip(): line[13:] for line in capsys.readouterr().out.splitlines()}
    assert len(lines) < 12 and "Top-1" not in lines
    assert lines["Inputs"].endswith("[0..1]=Q2.14, [2]=Q4.12")
    assert "an error of 0.01, 0.1" in lines["Accuracy"] and "stated range" in lines["Worst input"]
    wanted = load(tmp_path / "net.onnx").predict([0, 0, 0]) + np.array([-5, 5])
    assert BuildFolder(tmp_path / "net").fixed.predict([0, 0, 0]) == pytest.approx(wanted, abs=0.1)
