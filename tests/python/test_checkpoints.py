"""`spotter stats` and `spotter diff` on checkpoints that the real libraries wrote, against NumPy."""

import json
import os
import pickle
import shutil
import struct
import subprocess
import zlib

import h5py
import numpy as np
import pytest
import torch
from helpers import BIN, ROOT, attempt, diff, refusal, run
from safetensors.torch import load_file, save_file
from test_stats_command import check, safetensors, stats

SNAPSHOT = ROOT / "tests/promises/0.1/run/snapshot_iter_6.h5"
WEIGHT = "model/networks/main/weights/l2/W"
FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2]


@pytest.fixture(scope="module")
def gpt(tmp_path_factory):
    """A small GPT-2 in one file, in shards, and in shards of bfloat16."""
    from transformers import GPT2Config, GPT2LMHeadModel

    folder = tmp_path_factory.mktemp("gpt")
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=11, n_embd=16, n_head=2, vocab_size=300, n_positions=8))
    model.save_pretrained(folder / "whole")
    model.save_pretrained(folder / "shards", max_shard_size="40KB")
    model.to(torch.bfloat16).save_pretrained(folder / "narrow", max_shard_size="30KB")
    assert len(list(folder.glob("shards/*.safetensors"))) > 2
    return folder


def saved(folder, a, b):
    save_file(a, folder / "a.safetensors")
    save_file(b, folder / "b.safetensors")
    return folder / "a.safetensors", folder / "b.safetensors"


def by_name(rows):
    return {row["name"]: row for row in rows}


def check_distance(found, a, b):
    a, b = (np.asarray(x.double() if torch.is_tensor(x) else x, np.float64).ravel() for x in (a, b))
    assert [found["largest"], found["equal"]] == [np.abs(a - b).max(), (a == b).mean()]
    if found["equal"] < 1:
        norm = np.linalg.norm
        expected = [norm(a - b) / norm(a), a @ b / norm(a) / norm(b)]
        assert [found["relative"], found["cosine"]] == pytest.approx(expected, rel=1e-11)


def write_field(file, key, array):
    """As docs/snapshots.md describes it."""
    kind = {"float32": 0, "float64": 1}[array.dtype.name]
    if key in file:
        del file[key]
    else:
        file.attrs["fields"] += 1
    heading = f"{key}\n{kind}\n{list(array.shape)}\n".encode()
    file.create_dataset(key, data=array).attrs.update(type=kind, crc32=zlib.crc32(heading + array.tobytes()))


def test_shards_give_what_the_whole_file_gives(gpt):
    tensors = load_file(gpt / "whole/model.safetensors")
    shards = gpt / "shards"
    whole = stats(gpt / "whole")
    for found in whole:
        check(found, tensors[found["name"]].numpy())
    names = [found["name"] for found in whole]
    assert len(names) == len(tensors)
    assert names.index("transformer.h.2.ln_1.bias") < names.index("transformer.h.10.ln_1.bias")
    index = shards / "model.safetensors.index.json"
    for paths in [[shards], [index], list(shards.glob("*.safetensors")), [shards / "*.safetensors"]]:
        found = stats(*paths)
        assert [row | {"file": ""} for row in found] == [row | {"file": ""} for row in whole]
    places = json.loads(index.read_text())["weight_map"]
    assert {row["name"]: row["file"] for row in found} == {name: str(shards / file) for name, file in places.items()}
    assert diff(gpt / "whole", shards)["first"] is None
    assert diff(index, shards / "model-*.safetensors")["first"] is None


def test_include_and_sort_narrow_the_table(gpt):
    tensors = load_file(gpt / "whole/model.safetensors")
    names = [name for name in tensors if name.endswith("c_fc.weight") and ".h.3." not in name]
    for column, key in [("absmax", lambda x: -x.abs().max()), ("min", torch.min), ("std", lambda x: -x.std())]:
        text = run("spotter", "stats", gpt / "shards", "--include", "*c_fc.w*", "--exclude", "*.3.*", "--sort", column)
        assert [line.split()[0] for line in text.splitlines()[1:]] == sorted(names, key=lambda n: key(tensors[n]))
    assert "whole name" in refusal("spotter", "stats", gpt / "whole", "--include", "c_fc")
    assert "--sort" in refusal("spotter", "stats", gpt / "whole", "--sort", "colour")


def test_a_model_against_its_bfloat16_copy(gpt):
    a = load_file(gpt / "whole/model.safetensors")
    result = diff(gpt / "shards", gpt / "narrow")
    assert len(result["tensors"]) == len(a)
    for found in result["tensors"]:
        check_distance(found, a[found["name"]], a[found["name"]].bfloat16())
    assert result["first"] == {"iteration": None, "tensor": "transformer.h.0.attn.c_attn.weight", "key": "values"}
    relative = [found["relative"] for found in result["tensors"]]
    assert relative == sorted(relative, reverse=True)
    assert diff(gpt / "shards", gpt / "narrow", "--rtol", relative[0])["first"] is None
    worst = diff(gpt / "shards", gpt / "narrow", "--rtol", relative[1])["first"]["tensor"]
    assert worst == result["tensors"][0]["name"]
    for column, sign in [("largest", -1), ("cosine", 1), ("equal", 1)]:
        values = [sign * row[column] for row in diff(gpt / "shards", gpt / "narrow", "--sort", column)["tensors"]]
        assert values == sorted(values)


def test_every_pair_of_types(tmp_path):
    torch.manual_seed(1)
    types = [*FLOATS, torch.int8, torch.int32, torch.int64]
    values = torch.randn(3, 3001, dtype=torch.float64) * 9
    a = {f"{x} {y}": values.to(x).clone() for x in types for y in types}
    b = {f"{x} {y}": (values + (torch.rand(3001) < 0.1)).to(y) for x in types for y in types}
    a["long"] = torch.randn(2_100_003)
    b["long"] = a["long"].clone()
    b["long"][-1] += 1
    rows = diff(*saved(tmp_path, a, b))["tensors"]
    assert len(rows) == len(a)
    for found in rows:
        check_distance(found, a[found["name"]], b[found["name"]])


def test_special_values_shapes_and_missing_tensors(tmp_path):
    nan, inf = float("nan"), float("inf")
    pairs = {
        "same": ([nan, inf, 0.0, 1], [-nan, inf, -0.0, 1]),
        "nan": ([1.0, 2], [1, nan]),
        "zero": ([0.0, 0], [0, 1.0]),
        "huge": ([3e200, 4e200], [3e200, 3e200]),
        "tiny": ([3e-200, 4e-200], [3e-200, 3e-200]),
        "integer": ([2**62 + 1], [2**62]),
        "shape": ([[1.0, 2]], [[1.0], [2]]),
        "empty": ([], []),
    }
    a, b = ({name: torch.from_numpy(np.array(pair[side])) for name, pair in pairs.items()} for side in (0, 1))
    files = saved(tmp_path, a | {"red\x1b[31m": torch.ones(1)}, b | {"blue": torch.ones(1)})
    result = diff(*files)
    rows = by_name(result["tensors"])
    assert {name for name, row in rows.items() if row["agrees"]} == {"same", "empty"}
    assert [rows["nan"][key] for key in ("largest", "relative", "equal")] == ["Infinity", "Infinity", 0.5]
    assert [rows["zero"][key] for key in ("largest", "relative", "cosine")] == [1, "Infinity", None]
    assert [rows["huge"]["relative"], rows["tiny"]["relative"]] == pytest.approx([0.2, 0.2])
    assert rows["integer"]["largest"] == 1 and rows["shape"]["shapes"] == [[1, 2], [2, 1]]
    assert [result["only_a"]["tensors"], result["only_b"]["tensors"]] == [["red\x1b[31m"], ["blue"]]
    text = attempt("spotter", "diff", *files).stdout
    assert r"Only in A: red\x1b[31m" in text and "\x1b" not in text and "2 of the 8 tensors" in text
    assert diff(*files, "--include", "same", "--include", "blue")["first"]["key"] == "only_b"
    assert diff(*files, "--include", "same")["first"] is None


def test_rename_matches_whole_words_in_either_direction(tmp_path):
    x, y, z = torch.arange(3.0).split(1)
    a = {"net.l1.w": x, "net.l2.w": y, "net.l10.w": z}
    files = saved(
        tmp_path, *({k: v.clone() for k, v in side.items()} for side in (a, {"l2.w": x, "l1.w": y, "l10.w": z}))
    )
    assert "no tensor in common" in refusal("spotter", "diff", *files)
    assert [row["agrees"] for row in diff(*files, "--rename", "net.=", "--sort", "name")["tensors"]] == [
        False,
        False,
        True,
    ]
    for order in (files, files[::-1]):
        assert diff(*order, "--rename", "net.=", "--rename", "l1=l2", "--rename", "l2=l1")["first"] is None
    assert "both" in refusal("spotter", "diff", *files, "--rename", "net.=", "--rename", "l1=l2")


def test_npy_files_are_compared_whatever_their_names_and_orders(tmp_path):
    a = np.random.default_rng(0).normal(size=(7, 11, 13))
    np.save(tmp_path / "a.npy", np.asfortranarray(a))
    np.save(tmp_path / "same.npy", a.astype(">f8"))
    np.save(tmp_path / "b.npy", a.astype(np.float32))
    assert diff(tmp_path / "a.npy", tmp_path / "same.npy")["first"] is None
    check_distance(*diff(tmp_path / "a.npy", tmp_path / "b.npy")["tensors"], a, a.astype(np.float32))


def test_types_that_are_not_read_are_skipped_but_still_compared(tmp_path):
    odd = [torch.float4_e2m1fn_x2, torch.float8_e8m0fnu, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, torch.complex64]
    a, b = ({str(kind): torch.arange(8, dtype=torch.uint8).view(kind) for kind in odd} for _ in "ab")
    a["w"] = b["w"] = torch.arange(5.0)
    files = saved(tmp_path, a, b)
    measured, *skipped = stats(files[0])
    check(measured, a["w"].numpy())
    assert {row["name"] for row in skipped if row["skipped"] and "mean" not in row} == set(map(str, odd))
    assert run("spotter", "stats", files[0]).count("skipped") == len(odd)
    assert diff(*files)["first"] is None
    b[str(odd[0])].view(torch.uint8)[7] = 9
    assert diff(*saved(tmp_path, a, b))["first"] == {"iteration": None, "tensor": str(odd[0]), "key": "bytes"}
    six = {"dtype": "F6_E2M3", "shape": [4], "data_offsets": [0, 3]}
    (tmp_path / "six.safetensors").write_bytes(safetensors({"six": six}, b"123"))
    np.save(tmp_path / "waves.npy", np.ones(2, complex))
    rows = by_name(stats(files[0], tmp_path / "six.safetensors", tmp_path / "waves.npy"))
    assert rows["six"]["skipped"] and rows["waves"]["skipped"]


def test_files_with_the_same_names_are_told_apart(tmp_path):
    for side, value in [("x", 2.0), ("y", 3.0)]:
        (tmp_path / side).mkdir()
        saved(tmp_path / side, {"w": torch.ones(1)}, {"w": torch.tensor([value])})
    rows = [line.split() for line in run("spotter", "stats", tmp_path / "x").splitlines()[1:]]
    assert [(row[1][-13:], row[4]) for row in rows] == [("a.safetensors", "1"), ("b.safetensors", "2")]
    assert diff(tmp_path / "x", tmp_path / "y")["first"]["tensor"] == "b.safetensors:w"


def test_snapshots(tmp_path):
    rows = stats(SNAPSHOT)
    assert rows[0]["name"].startswith("model/") and not any(row["name"].startswith("reporters/") for row in rows)
    assert stats(SNAPSHOT, "--include", "reporters/*")
    with h5py.File(SNAPSHOT) as file:
        for found in stats(SNAPSHOT, "--include", "model/*"):
            check(found, file[found["name"]][...])
        weight = file[WEIGHT][...]

    other = shutil.copy(SNAPSHOT, tmp_path / "other.h5")
    with h5py.File(other, "r+") as file:
        write_field(file, "progress/elapsed_time", np.array(99.0))
        attributes = dict(file.pop(WEIGHT).attrs)
        file.create_dataset(WEIGHT, data=weight, compression="gzip").attrs.update(attributes)
    assert diff(SNAPSHOT, other)["first"] is None
    with h5py.File(other, "r+") as file:
        write_field(file, WEIGHT, weight * 2)
    check_distance(diff(SNAPSHOT, other)["tensors"][0], weight, weight * 2)
    save_file({"l2.W": torch.from_numpy(weight)}, tmp_path / "export.safetensors")
    names = ["--rename", "model/networks/main/weights/=", "--rename", "/=.", "--include", WEIGHT]
    assert diff(SNAPSHOT, tmp_path / "export.safetensors", *names)["first"] is None
    with h5py.File(other, "r+") as file:
        file[WEIGHT][0, 0] = 5
    assert "checksum" in refusal("spotter", "stats", other)


def test_pickles_and_gguf_are_named_and_never_run(tmp_path):
    class Marks:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    state = {"w": torch.ones(3), "other": Marks()}
    (tmp_path / "hub").mkdir()
    torch.save(state, tmp_path / "hub/pytorch_model.bin")
    torch.save(state, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(Marks()))
    (tmp_path / "index.json").write_text(json.dumps({"weight_map": {"w": "old.pt"}}))
    # With 123 tensors, its ninth byte is that of a safetensors file.
    (tmp_path / "model.gguf").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 123, 0))
    for name in ["hub", "hub/pytorch_model.bin", "old.pt", "plain.pkl", "index.json", "model.gguf"]:
        for command in [["stats"], ["diff", SNAPSHOT]]:
            error = refusal("spotter", *command, tmp_path / name)
            assert ("a GGUF file" if "gguf" in name else "a pickle") in error
            assert "safetensors" in error and "cut short" not in error
    assert not (tmp_path / "unpickled").exists()
    # A header of 640 bytes starts like a pickle.
    header = json.dumps({"w": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]}}).encode().ljust(0x280)
    (tmp_path / "w").write_bytes(struct.pack("<Q", len(header)) + header + b"\7")
    assert stats(tmp_path / "w")[0]["max"] == 7


def test_a_broken_folder_or_index_gets_one_clear_error(gpt, tmp_path):
    assert "without .safetensors" in refusal("spotter", "stats", tmp_path)
    assert "weight_map" in refusal("spotter", "stats", gpt / "whole/config.json")
    folder = shutil.copytree(gpt / "shards", tmp_path / "copy")
    index, shard = folder / "model.safetensors.index.json", min(folder.glob("*.safetensors"))
    shutil.copy(shard, folder / "stray.safetensors")
    assert "stray.safetensors" in attempt("spotter", "stats", folder).stderr
    for place, words in [(shard.name, "no such tensor"), ("gone", "No such file"), ("../x", "own folder"), (7, "own")]:
        index.write_text(json.dumps({"weight_map": {"w": place}}))
        assert words in refusal("spotter", "stats", folder)
    shutil.copy(index, folder / "ema.safetensors.index.json")
    assert "several indexes" in refusal("spotter", "stats", folder)


def hollow(path, sizes, last=b"\0"):
    """Tensors of zeros that take no room on the disk."""
    ends = np.cumsum([0, *sizes]).tolist()
    header = {
        str(at): {"dtype": "F32", "shape": [size // 4], "data_offsets": ends[at : at + 2]}
        for at, size in enumerate(sizes)
    }
    with open(path, "wb") as file:
        # An odd length, as in the original GPT-2 file, so that the elements must be copied to be aligned.
        text = json.dumps(header).encode().ljust(4001)
        file.write(struct.pack("<Q", len(text)) + text)
        file.seek(ends[-1] - 1, os.SEEK_CUR)
        file.write(last)
    return path


def peak_megabytes(*arguments):
    """From the process's own status, since the peak that wait() gives starts at that of its parent."""
    peak = 0
    with subprocess.Popen([BIN / "spotter", *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with open(f"/proc/{process.pid}/status") as status:
                peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("VmHWM"))])
    assert process.returncode in (0, 1) and peak > 0
    return peak / 1024


def test_memory_does_not_grow_with_a_tensor(tmp_path):
    size = 160 << 20
    assert peak_megabytes("diff", hollow(tmp_path / "a", [size]), hollow(tmp_path / "b", [size], b"\x3f")) < 70
    with h5py.File(shutil.copy(SNAPSHOT, tmp_path / "large.h5"), "r+") as file:
        write_field(file, "model/large", np.zeros(size // 8, np.float32))
    assert peak_megabytes("diff", tmp_path / "large.h5", tmp_path / "large.h5") < 70


@pytest.mark.cuda
def test_a_file_need_not_fit_on_the_gpu(tmp_path):
    if "CUDASIM" not in os.environ:
        pytest.skip("Only the simulator's memory can be made small.")
    path = hollow(tmp_path / "large", [1 << 20] * 12 + [32 << 20], b"\x3f")
    result = attempt("spotter", "stats", path, "--json", "--device", "cuda", env={"CUDASIM_MEMORY_MB": "10"})
    assert json.loads(result.stdout) == json.loads(run("spotter", "stats", path, "--json"))
    assert result.stderr.splitlines() == ['spotter: "12" does not fit on cuda:0, and is measured on the CPU.']
