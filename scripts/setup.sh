# What the other scripts share. They source it, and are then in the repository's root.
# shellcheck shell=bash

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# shellcheck disable=SC2034 # for the scripts that source this
mapfile -t build_packages <scripts/packages.txt

# Whether a conda environment made from environment.yml is active. Many people always have some other one active.
in_conda() { [[ -n ${CONDA_PREFIX-} && -f $CONDA_PREFIX/include/hwy/highway.h ]]; }

if in_conda; then export CMAKE_PREFIX_PATH=$CONDA_PREFIX${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}; fi

# Installs those of the named Debian or Ubuntu packages that are missing, and says which.
install_packages() {
  if in_conda; then
    echo "Using the conda environment $CONDA_PREFIX."
    return
  fi
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here, so use environment.yml, or have these installed already: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || { echo "That needs root or sudo. Without either, use environment.yml." >&2 && exit 1; }
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# build FOLDER [TARGET...]: configures a Release build if there is none, and builds the targets, or everything.
build() {
  local folder=$1
  shift
  [[ -f $folder/build.ninja || -f $folder/Makefile ]] || cmake -B "$folder" -DCMAKE_BUILD_TYPE=Release
  cmake --build "$folder" --parallel "$(nproc)" ${1+--target} "$@"
}

# python_environment FOLDER REQUIREMENTS [PIP FLAG...]: makes a virtual environment that has them.
python_environment() {
  cmp -s "$2" "$1/requirements.txt" && return
  [[ -d $1 ]] || { install_packages python3-venv && python3 -m venv "$1"; }
  "$1/bin/pip" install --quiet --requirement "$2" "${@:3}" && cp "$2" "$1/requirements.txt"
}

# conda_environment FOLDER PACKAGE...
conda_environment() { [[ -d $1 ]] || micromamba create --yes --quiet --prefix "$PWD/$1" --channel conda-forge "${@:2}"; }

# Adds the Python package to build/, for the interpreter of build/venv, and lets that import it.
configure_python_package() {
  python_environment build/venv tests/requirements.txt
  cmake -B build -DSPOTTER_PYTHON=ON -DPython_EXECUTABLE="$PWD/build/venv/bin/python" >/dev/null
  export PYTHONPATH=$PWD/build/python
}
