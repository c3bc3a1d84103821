"""The shape of the public API: its headers, the direction of includes, and the exported symbols."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import BIN, INCLUDES, ROOT

HEADERS = sorted(ROOT.glob("*/include/spotter/**/*.hpp"))
CORE = {"runtime", "support", "statistics", "training"}
MAY_INCLUDE = {
    "runtime": {"support"},
    "support": {"runtime", "training"},
    "statistics": {"runtime", "support"},
    "training": CORE,
    "nn": CORE,
    "interop": CORE,
    "extensions": CORE,
    "reporters": CORE,
    "cli": CORE | {"extensions", "reporters"},
}


def module_of(parts):
    name = parts[0].removesuffix(".hpp")
    return "interop" if name in ("libtorch", "distributed") else name


def includes(path):
    return re.findall(r'^#include ([<"])(.*)[>"]', path.read_text(), re.MULTILINE)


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


def test_includes_follow_the_modules_direction():
    sources = [path for top in ("core", "extensions", "reporters", "cli") for path in (ROOT / top).rglob("*.[ch][pu]*")]
    assert len(sources) > 200
    for path in sources:
        top, *rest = path.relative_to(ROOT).parts
        own = module_of(rest[2:] if rest[0] == "include" else rest[1:]) if top == "core" else top
        for mark, target in includes(path):
            public = target.startswith("spotter/")
            other = module_of(target.removeprefix("spotter/").split("/"))
            if (public or mark == '"') and other in MAY_INCLUDE and other != own:
                assert other in MAY_INCLUDE[own], (path, target)
                assert public or top == "core" or other == "support" or "collectives" in target, (path, target)


@pytest.mark.parametrize("library", ["libspotter.so", "libspotter_distributed.so"])
def test_only_public_symbols_are_exported(library):
    public = set(re.findall(r"\w+", "".join(header.read_text() for header in HEADERS)))
    public |= {"gpu", "Layout", "module_symbol"}  # for the run-time modules
    listing = subprocess.check_output(["nm", "-Dj", "--defined-only", BIN.parent / "lib" / library], text=True)
    listing = subprocess.check_output(["c++filt", "--no-params"], input=listing, text=True)
    names = [re.sub(r"^\w[\w -]* (for|to) ", "", line) for line in listing.splitlines()]
    assert len(names) >= 3
    for name in names:
        owner = re.match(r"spotter::(?:nn::|distributed::)?(\w+)", name)
        assert owner and owner[1] in public, name
