"""`spotter stats` against NumPy."""

import json
import struct

import ml_dtypes
import numpy as np
import pytest
from helpers import attempt, refusal, run

PERCENTILES = [0, 1, 50, 99.5, 100]
SMALL_FLOATS = {"BF16": ml_dtypes.bfloat16, "F8_E4M3": ml_dtypes.float8_e4m3fn, "F8_E5M2": ml_dtypes.float8_e5m2}
PLAIN = {
    f"{kind.upper()}{8 * size}": f"{kind}{size}" for kind in "fiu" for size in [1, 2, 4, 8] if kind + str(size) != "f1"
}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def stats(path, *flags):
    def no_constants(name):
        raise AssertionError(name)

    text = run("spotter", "stats", path, "--json", "--percentiles", ",".join(map(str, PERCENTILES)), *flags)
    return json.loads(text, parse_constant=no_constants)


def check(found, array):
    with np.errstate(invalid="ignore"):
        values = np.asarray(array).astype(np.float64).ravel()
    finite = values[np.isfinite(values)]
    assert found["shape"] == list(array.shape) and found["size"] == array.size
    assert [found["nans"], found["posinfs"], found["neginfs"]] == [
        test(values).sum() for test in (np.isnan, np.isposinf, np.isneginf)
    ]
    assert [found["zeros"], found["nonzeros"]] == [(finite == 0).sum(), (finite != 0).sum()]
    if finite.size == 0:
        assert found["mean"] is None and found["l2"] == 0 and found["percentiles"] == [None] * len(PERCENTILES)
        return
    assert found["percentiles"] == list(np.percentile(finite, PERCENTILES))
    assert [found["min"], found["max"], found["absmax"]] == [finite.min(), finite.max(), np.abs(finite).max()]
    assert found["mean"] == pytest.approx(finite.mean(), abs=1e-12 * found["absmax"])
    assert [found["std"], found["l1"], found["l2"]] == pytest.approx(
        [finite.std(), np.abs(finite).sum(), np.linalg.norm(finite)], rel=1e-10
    )


def safetensors(header, data=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


@pytest.mark.parametrize("device", DEVICES)
def test_every_dtype_of_safetensors_at_any_alignment(tmp_path, device):
    random = np.random.default_rng(1)
    header, data, arrays = {"__metadata__": {"format": "pt"}}, b"", {}
    for name, dtype in (PLAIN | SMALL_FLOATS).items():
        for shape in [(), (0, 3), (3, 7001)]:
            # Random bits, so that every special value of the small types comes up.
            array = np.frombuffer(random.bytes(np.dtype(dtype).itemsize * int(np.prod(shape))), dtype).reshape(shape)
            arrays[f"{name}{shape}"] = array = random.normal(size=shape) if name == "F64" else array
            header[f"{name}{shape}"] = {
                "dtype": name,
                "shape": shape,
                "data_offsets": [len(data), len(data) + array.nbytes],
            }
            data += array.tobytes()
    (tmp_path / "all.safetensors").write_bytes(safetensors(header, data))
    results = stats(tmp_path / "all.safetensors", "--device", device)
    assert sorted(found["name"] for found in results) == sorted(arrays)
    for found in results:
        check(found, arrays[found["name"]])


def test_a_file_of_the_safetensors_library(tmp_path):
    from safetensors.numpy import save_file

    arrays = {"h.2.mask": np.array([True, False]), "h.10.w": np.arange(6, dtype=np.float16).reshape(2, 3)}
    save_file(arrays, tmp_path / "model.safetensors")
    results = stats(tmp_path / "model.safetensors", "--threads", 2)
    assert [(found["name"], found["dtype"]) for found in results] == [("h.2.mask", "bool"), ("h.10.w", "float16")]
    for found in results:
        check(found, arrays[found["name"]])


@pytest.mark.parametrize("dtype", [order + code for code in [*PLAIN.values(), "b1"] for order in "<>"])
def test_npy_in_any_order(tmp_path, dtype):
    values = np.random.default_rng(2).uniform(0, 100, (5, 6, 7)).astype(dtype)
    for array, version in [
        (values, (1, 0)),
        (np.asfortranarray(values), (2, 0)),
        (values[0, 0, 0, ...], (3, 0)),
        (values[:0], None),
    ]:
        with open(tmp_path / "weights.npy", "wb") as file:
            np.lib.format.write_array(file, array, version)
        (found,) = stats(tmp_path / "weights.npy")
        assert found["name"] == "weights"
        check(found, array)


def test_the_table_keeps_names_as_text_and_repeat_prints_a_time(tmp_path):
    entry = {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}
    (tmp_path / "x").write_bytes(safetensors({"red\x1b[31m": entry}, b"\x01\x03"))
    heading, row, timing = run("spotter", "stats", tmp_path / "x", "--percentiles", "50", "--repeat", 3).splitlines()
    assert (
        dict(zip(heading.split(), row.split(), strict=True)).items()
        >= {"name": r"red\x1b[31m", "p50": "2", "std": "1"}.items()
    )
    assert timing.startswith("best of 3: ")
    assert len(stats(tmp_path / "x", "--repeat", 2)) == 1
    assert "percentile 101" in refusal("spotter", "stats", tmp_path / "x", "--percentiles", "101")
    for flag in ["--percentiles", "--threads", "--repeat"]:
        for blank in ["", " "]:
            assert flag in refusal("spotter", "stats", tmp_path / "x", flag, blank)


def entry(**changes):
    return {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]} | changes


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (b"", "empty"),
        (b"PK\x03\x04 and so on", "zip archive"),
        (b"\xff" * 8 + b"{}", "header claims"),
        (struct.pack("<Q", 2) + b"{]", "not valid JSON"),
        (safetensors({"w": entry()}, b"123"), "cut short"),
        (safetensors({"w": entry(shape=[2**62, 4])}, b"1234"), "header is wrong"),
        (safetensors({"w": entry(shape=[-1])}, b"1234"), "no valid"),
        (safetensors({"w": entry(data_offsets=[4, 0])}, b"1234"), "header is wrong"),
        (safetensors({"w": entry(dtype="C64")}, b"1234"), '"C64" of "w" is unknown'),
        (safetensors({"w": 7}), "no valid"),
        (safetensors({"a": entry(), "b": entry()}, b"1234"), "overlap"),
    ],
)
def test_a_bad_file_gets_one_clear_error(tmp_path, file, words):
    (tmp_path / "bad.safetensors").write_bytes(file)
    error = refusal("spotter", "stats", tmp_path / "bad.safetensors")
    assert words in error and "bad.safetensors" in error


def test_a_bad_npy_gets_one_clear_error(tmp_path):
    path = tmp_path / "bad.npy"
    assert "No such file" in refusal("spotter", "stats", path)
    for array, words in [
        (np.zeros(2, complex), "<c16"),
        (np.zeros(2, "f4,i4"), "record"),
        (np.zeros(2, ml_dtypes.bfloat16), "bfloat16"),
    ]:
        np.save(path, array)
        assert words in refusal("spotter", "stats", path)
    np.save(path, np.zeros(4))
    whole = path.read_bytes()
    for length in [3, 9, 40, len(whole) - 1]:
        path.write_bytes(whole[:length])
        assert "cut short" in refusal("spotter", "stats", path)
    for place in range(6, 70):
        path.write_bytes(whole[:place] + b"9" + whole[place + 1 :])
        assert attempt("spotter", "stats", path).returncode in (0, 2)
