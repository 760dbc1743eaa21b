#!/usr/bin/env python3
"""Fits the regression that tells the embedded shadow when to answer, and writes its screen.json.

The three classes are: the top tool is right, none is right, another tool is right. Each set weighs the same.
Thresholds and the printed figures come from cross-validation by catalogue.
"""

import argparse
import json
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import routing_sets
from numpy.typing import NDArray

Array = NDArray[np.float64]

SCREEN = Path(__file__).parent.parent / "src/shadow/embedded/screen.json"
FOLDS = 4
# The request's own embedding has many dimensions and could learn a set's style, so it is held back harder.
FEATURE_PENALTY = 1e-3
EMBEDDING_PENALTY = 1e-3
SURE, FIRM = 0.90, 0.95


def probabilities(inputs: Array, weights: Array) -> Array:
    odds = np.exp(inputs @ weights)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def fit(features: Array, embeddings: Array, classes: Array, importance: Array) -> Array:
    """Weights for [1, features, embedding], by gradient descent with momentum on standardised features."""
    mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-9
    inputs = np.hstack([np.ones((len(features), 1)), (features - mean) / spread, embeddings])
    penalty = np.array([0.0] + [FEATURE_PENALTY] * features.shape[1] + [EMBEDDING_PENALTY] * embeddings.shape[1])
    weights, velocity = np.zeros((inputs.shape[1], 3)), np.zeros((inputs.shape[1], 3))
    for _ in range(1500):
        errors = (probabilities(inputs, weights) - classes) * (importance / importance.sum())[:, None]
        velocity = 0.95 * velocity - 0.3 * (inputs.T @ errors + penalty[:, None] * weights)
        weights += velocity
    scaled = slice(1, 1 + features.shape[1])
    weights[scaled] /= spread[:, None]
    weights[0] -= mean @ weights[scaled]
    return weights


def threshold(held_out: Array, classes: Array, importance: Array, precision: float) -> float:
    """The lowest probability from which the answers are right that often."""
    confidence = held_out[:, :2].max(axis=1)
    right = classes[np.arange(len(classes)), held_out[:, :2].argmax(axis=1)]
    order = np.argsort(-confidence)
    running = np.cumsum((right * importance)[order]) / np.cumsum(importance[order])
    return round(float(confidence[order][running >= precision].min()), 3)


def answer(best: str, chances: Array, sure: float) -> routing_sets.Json:
    outcome = "tool" if chances[0] >= sure else "none" if chances[1] >= sure else "unsure"
    return {"outcome": outcome, "pick": best if outcome == "tool" else None, "best": best}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="a folder of labelled sets; see routing_sets.py")
    parser.add_argument("--routewatch", default="routewatch")
    args = parser.parse_args()
    cases = routing_sets.load(args.sets)
    evidence = routing_sets.ask(args.routewatch, ["--evidence"], cases)
    features = np.array([row["features"] for row in evidence])
    embeddings = np.array([row["embedding"] for row in evidence])
    labels = [
        0 if row["best"] in case.right else 2 if case.right else 1 for case, row in zip(cases, evidence, strict=True)
    ]
    classes = np.eye(3)[labels]
    sizes = Counter(case.set for case in cases)
    importance = np.array([1 / sizes[case.set] for case in cases])
    inputs = np.hstack([np.ones((len(cases), 1)), features, embeddings])

    catalogs = sorted(
        {(case.set, case.catalog) for case in cases}, key=lambda key: (key[0], zlib.crc32(key[1].encode()))
    )
    folds = np.array([catalogs.index((case.set, case.catalog)) % FOLDS for case in cases])
    held_out = np.zeros((len(cases), 3))
    for fold in range(FOLDS):
        rest = folds != fold
        held_out[~rest] = probabilities(
            inputs[~rest], fit(features[rest], embeddings[rest], classes[rest], importance[rest])
        )
    sure, firm = (threshold(held_out, classes, importance, precision) for precision in (SURE, FIRM))
    for title, bar in (("sure", sure), ("firm", firm)):
        answers = [answer(row["best"], chances, bar) for row, chances in zip(evidence, held_out, strict=True)]
        print(f"{title}, from {bar}:\n{routing_sets.table(cases, answers)}\n")

    weights = fit(features, embeddings, classes, importance).T.round(4).tolist()
    SCREEN.write_text(json.dumps({"sure": sure, "firm": firm, "weights": weights}, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
