"""wine.py FILE: writes scikit-learn's wine data (from the UCI repository) for the tabular example."""

import sys

import h5py
from sklearn.datasets import load_wine

with h5py.File(sys.argv[1], "w") as file:
    file["x"], file["t"] = load_wine(return_X_y=True)
