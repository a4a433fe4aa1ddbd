import io
import random
import struct
import zipfile

import h5py
import numpy as np
import pytest
from scipy.io import savemat
from scipy.sparse import csc_matrix

from neurofab.model import InputError, read_data
from neurofab.model.data.arrays.files import list_arrays
from neurofab.model.data.columns import Columns
from neurofab.model.files import child

X = np.array([[1.5, -2], [30.25, 0.004], [5, 6.5], [7, 8], [-1, 0], [2, 2], [3, 9]])
Y = np.array([2, 0, 1, 1, 0, 2, 0])
HOT = np.eye(3)[Y]
JOINED = np.column_stack([X, Y])
MATLAB = ["v4.mat", "v6.mat", "v7.mat", "v73.mat"]
FORMATS = ["plain.npz", "packed.npz", *MATLAB]


def save_hdf5(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            if isinstance(values, h5py.ExternalLink):
                file[name] = values
            else:
                file[name] = np.atleast_2d(values).T
                file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.fixture
def saved(tmp_path):
    def save(name, arrays):
        path = tmp_path / name
        if name == "v73.mat":
            save_hdf5(path, arrays)
        elif name in MATLAB:
            version = "4" if name == "v4.mat" else "5"
            savemat(path, arrays, format=version, do_compression=name == "v7.mat")
        else:
            (np.savez if name == "plain.npz" else np.savez_compressed)(path, **arrays)
        return path

    return save


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ({"anything": JOINED, "fs": 1000.0}, {}),
        ({"X": X, "y": Y}, {}),
        ({"XTest": X, "YTest": Y[:, None], "time": Y * 0.1}, {}),
        ({"data": X, "target": Y, "target_names": np.arange(3)}, {}),
        ({"meas": X, "kind": Y}, {"label": "KIND"}),
        ({"x_a": X * 2, "y_a": Y * 0, "x_b": X, "y_b": Y}, {"ignore": "x_a,y_a"}),
        ({"m": np.column_stack([Y, Y * np.nan, X])}, {"label": 1, "ignore": "2"}),
    ],
)
def test_inputs_and_labels(saved, name, arrays, options):
    data = read_data(saved(name, arrays), 2, 3, Columns.of(**options))
    assert (data.x.tolist(), data.labels.tolist()) == (X.tolist(), Y.tolist())


@pytest.mark.parametrize("name", MATLAB)
def test_matlab_samples_may_be_columns(saved, name):
    data = read_data(saved(name, {"irisInputs": X.T, "irisTargets": HOT.T}), 2, 3)
    assert (data.x.tolist(), data.targets.tolist()) == (X.tolist(), HOT.tolist())


def test_text_labels_and_several_target_arrays(saved):
    path = saved("plain.npz", {"x": X, "labels": np.array(["a", "b", "c"])[Y], "u": -Y, "v": X})
    assert read_data(path, 2, 3).labels.tolist() == Y.tolist()
    targets = read_data(path, 2, 3, Columns.of(targets="v,u")).targets
    assert targets.tolist() == np.column_stack([X, -Y]).tolist()


@pytest.mark.parametrize(
    ("name", "arrays", "cause"),
    [
        ("plain.npz", {"a": X, "b": Y}, r"unclear.*'a' \(7 x 2\), 'b' \(7\).*--label"),
        ("plain.npz", {"x_train": X, "y_test": Y}, "unclear"),
        ("plain.npz", {"x": X, "y": Y, "labels": Y}, "unclear"),
        ("plain.npz", {}, "no array"),
        ("plain.npz", {"x": X, "y": Y[1:]}, "do not match"),
        ("plain.npz", {"x": X.T, "y": Y}, "transpose"),
        ("plain.npz", {"x": JOINED, "y": Y}, "3 columns, but the network takes 2 inputs"),
        ("plain.npz", {"x": X, "y": X}, "2 target columns"),
        ("plain.npz", {"x": X.astype(object)}, "pickles are never loaded"),
        ("plain.npz", {"x": X.astype(str)}, "holds text"),
        ("v7.mat", {"x": X, "t": HOT}, "unclear"),
        ("v7.mat", {"x": X[:2]}, "its rows or its columns"),
        ("v73.mat", {"x": X[:3]}, "its rows or its columns"),
        ("v7.mat", {"x": X, "y": Y + 1}, "'y', row 1, column 1 is 3.*subtract 1"),
        ("v7.mat", {"x": np.where(X == 5, np.nan, X).T}, "'x', row 1, column 3 is nan"),
        ("v7.mat", {"s": {"x": X}}, "'struct' data.*plain matrix"),
        ("v7.mat", {"x": csc_matrix(X > 0)}, "sparse.*plain matrix"),
        ("v7.mat", {"x": X * 1j}, "complex"),
        ("v73.mat", {"x": X * 1j}, "complex"),
        ("v73.mat", {"x": h5py.ExternalLink("other.mat", "x")}, "linked"),
    ],
)
def test_refusals(saved, name, arrays, cause):
    with pytest.raises(InputError, match=cause):
        read_data(saved(name, arrays), 2, 3)


@pytest.mark.parametrize(("rows", "cause"), [(10**12, "past the limit"), (10**8, "can hold")])
def test_a_small_file_that_declares_a_huge_shape(saved, tmp_path, rows, cause):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (rows, 2)}
    )
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with h5py.File(saved("v73.mat", {}), "r+") as file:
        file.create_dataset("x", (2, rows), float, chunks=True).attrs["MATLAB_class"] = "double"
    for name in ("huge.npz", "v73.mat"):
        with pytest.raises(InputError, match=cause):
            read_data(tmp_path / name, 2, 3)


@pytest.mark.parametrize("name", FORMATS)
def test_mutated_files_are_read_or_refused_in_one_line(saved, name):
    path = saved(name, {"x": X, "y": Y})
    whole, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(12 if name in MATLAB else 200):  # each MATLAB file takes a process
        content = bytearray(whole[: rng.choice([None, None, None, rng.randrange(1, len(whole))])])
        for _ in range(rng.randint(1, 4)):
            content[rng.randrange(len(content))] = rng.randrange(256)
        path.write_bytes(content)
        try:
            assert np.isfinite(read_data(path, 2, 3).x).all()
        except InputError as error:
            refused += 1
            assert len(str(error).splitlines()) == 1
    assert refused


def element(code, content):
    """The unit of a MATLAB file of version 5 to 7."""
    return struct.pack("<II", code, len(content)) + content + bytes(-len(content) % 8)


def test_matlab_objects_beside_the_data_keep_their_names(saved):
    def matrix(matlab_class, *parts):
        return element(14, element(6, struct.pack("<II", matlab_class, 0)) + b"".join(parts))

    nameless = matrix(
        9, element(5, struct.pack("<ii", 1, 8)), element(1, b""), element(2, bytes(8))
    )
    path = saved("v6.mat", {"m": JOINED})
    with open(path, "ab") as file:
        for name in (b"start", b"stop"):
            texts = (element(1, each) for each in (name, b"MCOS", b"datetime"))
            file.write(matrix(17, *texts, nameless))
        file.write(nameless)
    assert read_data(path, 2, 3, Columns.of(ignore="start,stop")).x.tolist() == X.tolist()
    with pytest.raises(InputError, match=r"'stop'.*table or object.*table2array"):
        read_data(path, 2, 3, Columns.of(ignore="start,m"))


def test_a_type_code_that_crashes_scipy_is_refused(saved):
    path = saved("v6.mat", {"x": X})
    values = X.tobytes("F")
    path.write_bytes(path.read_bytes().replace(element(9, values), element(8, values)))
    with pytest.raises(InputError, match="damaged"):
        read_data(path, 2, 3)


def test_a_matlab_file_that_hangs_the_hdf5_library_is_refused(saved, monkeypatch):
    monkeypatch.setattr(child, "BASE_SECONDS", 2)
    path = saved("v73.mat", {"x": X})
    with h5py.File(path, "r+") as file:
        file["x"].attrs["MATLAB_class"] = "double"  # a str goes to the text heap
    content = bytearray(path.read_bytes())
    first_object = content.index(b"GCOL") + 16
    content[first_object : first_object + 16] = bytes(16)  # free space of size 0
    path.write_bytes(content)
    with pytest.raises(InputError, match="did not finish in 2 s"):
        read_data(path, 2, 3)


@pytest.mark.parametrize("compression", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_unbounded_compression_is_refused(tmp_path, compression):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", compression) as archive:
        with archive.open("x.npy", "w") as file:
            np.save(file, X)
    with pytest.raises(InputError, match=r"'x\.npy' has a compression"):
        list_arrays(tmp_path / "a.npz")


def test_a_huge_header_is_not_unpacked(tmp_path):
    size = 1 << 20
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", b"\x93NUMPY\2\0" + size.to_bytes(4, "little") + b" " * size)
    with pytest.raises(InputError, match=f"expected {size} bytes got 16372"):
        list_arrays(tmp_path / "a.npz")
