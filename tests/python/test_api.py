"""The shape of the public API: its headers, the direction of includes, and the exported symbols."""

import json
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import BIN, INCLUDES, ROOT

HEADERS = sorted(ROOT.glob("*/include/spotter/**/*.hpp"))


def includes(path):
    return re.findall(r'^#include ([<"])(.*)[>"]', path.read_text(), re.MULTILINE)


@pytest.mark.slow
def test_each_public_header_compiles_alone():
    """Those for LibTorch take a minute together, and are compiled by their own tests."""

    def errors(header):
        flags = subprocess.getoutput("mpicxx --showme:compile").split() if header.name == "mpi.hpp" else []
        command = ["c++", "-std=c++20", "-fsyntax-only", *INCLUDES, *flags, "-include", header, "-xc++", os.devnull]
        return subprocess.run(command, capture_output=True, text=True).stderr

    plain = [header for header in HEADERS if "libtorch" not in str(header.relative_to(ROOT))]
    assert len(plain) > 60
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert "".join(pool.map(errors, plain)) == ""


def test_public_headers_need_only_the_standard_library():
    for header in HEADERS:
        for mark, target in includes(header):
            assert mark == "<" and ("interop" in header.parts or re.fullmatch(r"\w+|spotter/.*", target)), header


def compiles(source, header):
    """Whether the build's own command for a source file can include a header."""
    commands = json.loads((BIN.parent / "compile_commands.json").read_text())
    entry = next(entry for entry in commands if entry["file"] == str(ROOT / source))
    flags = [word for word in shlex.split(entry["command"]) if word.startswith(("-I", "-std"))]
    command = ["c++", *flags, "-MM", "-xc++", "-"]
    return subprocess.run(command, input=f'#include "{header}"', text=True, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("source", "allowed", "refused"),
    [
        ("core/src/runtime/device.cpp", "runtime/backend.hpp", "support/text.hpp"),
        ("core/src/support/files.cpp", "spotter/runtime.hpp", "spotter/training/serializer.hpp"),
        ("core/src/statistics/engine.cpp", "runtime/backend.hpp", "spotter/training.hpp"),
        ("core/src/training/manager.cpp", "spotter/statistics.hpp", "spotter/nn.hpp"),
        ("core/src/nn/layers.cpp", "spotter/training.hpp", "spotter/extensions.hpp"),
        ("core/src/interop/buffers.cpp", "spotter/training.hpp", "spotter/nn.hpp"),
        ("extensions/src/evaluator.cpp", "spotter/training.hpp", "statistics/record.hpp"),
        ("extensions/src/snapshot.cpp", "spotter/runtime/files.hpp", "support/files.hpp"),
        ("extensions/src/replica_check.cpp", "spotter/runtime.hpp", "runtime/backend.hpp"),
        ("reporters/src/output.cpp", "support/files.hpp", "runtime/backend.hpp"),
        ("cli/stats.cpp", "spotter/reporters.hpp", "spotter/nn.hpp"),
    ],
)
def test_the_build_refuses_an_include_against_the_modules_direction(source, allowed, refused):
    assert compiles(source, allowed)
    assert not compiles(source, refused)


def test_no_include_goes_around_the_build():
    sources = [path for top in ("core", "extensions", "reporters", "cli") for path in (ROOT / top).rglob("*.[ch][pu]*")]
    assert len(sources) > 200
    for path in sources:
        for _, target in includes(path):
            assert ".." not in target and not target.startswith("/"), (path, target)


def test_the_built_in_extensions_include_no_private_header_of_the_core():
    sources = list((ROOT / "extensions").rglob("*.[ch]pp"))
    assert len(sources) > 30
    for path in sources:
        for mark, target in includes(path):
            assert not (ROOT / "core" / "src" / target).exists(), (path, target)
            assert mark == "<" or (".." not in target and (ROOT / "extensions" / "src" / target).exists()), (
                path,
                target,
            )


@pytest.mark.parametrize("library", ["libspotter.so", "libspotter_distributed.so"])
def test_only_public_symbols_are_exported(library):
    public = set(re.findall(r"\w+", "".join(header.read_text() for header in HEADERS)))
    public |= {"gpu", "Layout", "plugin_symbol"}  # for the plug-ins
    listing = subprocess.check_output(["nm", "-Dj", "--defined-only", BIN.parent / "lib" / library], text=True)
    listing = subprocess.check_output(["c++filt", "--no-params"], input=listing, text=True)
    names = [re.sub(r"^\w[\w -]* (for|to) ", "", line) for line in listing.splitlines()]
    assert len(names) >= 3
    for name in names:
        owner = re.match(r"spotter::(?:nn::|distributed::|detail::\w+::)?(\w+)", name)
        assert owner and owner[1] in public, name


def test_only_the_plug_ins_of_nn_need_a_blas():
    def needs_blas(path):
        return "blas" in "".join(re.findall("NEEDED.*", subprocess.check_output(["readelf", "-d", path], text=True)))

    files = [BIN / "spotter", *(BIN.parent / "lib").glob("libspotter*.so")]
    assert {path.name for path in files if needs_blas(path)} - {"libspotter_cublas.so"} == {"libspotter_blas.so"}
