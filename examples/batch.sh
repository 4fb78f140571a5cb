#!/usr/bin/env bash
# Scores twenty saved labelings in the folder $1. Run again after a kill, it goes on where it stopped.
set -euo pipefail
mkdir -p "$1/labels"
cd "$1"

# This stands for the jobs that made the data and the labelings.
[ -f X.npy ] || python - <<'PYTHON'
import numpy
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

X = load_digits().data
for k in range(2, 22):
    numpy.save(f"labels/k{k:02}.npy", KMeans(k, random_state=0).fit_predict(X))
numpy.save("X.npy", X)
PYTHON

gpuclust score X.npy --labels 'labels/*.npy' --out run --json > scores.json
python -c 'import json; print("Best:", json.load(open("scores.json"))["best"])'
