#!/usr/bin/env python3
"""Fits the embedded shadow's screen, and writes screen.json.

With --any it fits the screen for every other encoder, on the ones named: cosines only, and no adapter.
The adapter learns from tools/cases alone. The ranking and the regression also learn from the given sets.
Two tables are printed: on the cases as fitted, which `score_shadow.py` must match within a case or two after
a rebuild, and by cross-validation over catalogues.
"""

import argparse
import json
import random
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import learning
import numpy as np
import routing_sets
from learning import Floats, Indices, Mask
from routing_sets import OWN, Case, Json

FOLDER = Path(__file__).parent.parent / "src/shadow/embedded"
FOLDS = 4
CUT = ", 1 to 3 tools"
# Chosen so that each set stays inside the limits in routing_sets.py with room for chance, on held-out catalogues.
THRESHOLDS = {"pick": 0.87, "firm": 0.92, "decline": 0.9, "alone": 0.97}
THRESHOLDS_FOR_ANY = {"pick": 0.85, "firm": 0.92, "decline": 0.9, "alone": 0.97}
# By set, and by whether a tool is right: the cases on which the limits are tightest count for more.
EMPHASIS = {("bfcl", False): 1.5, ("metatool", True): 2.0}
RAREST_CUE = 25
CUE_SIZE = 0.3
FEATURE_PENALTY, TEXT_PENALTY = 1e-3, 3e-4


@dataclass
class Data:
    cases: list[Case]
    evidence: list[Json]
    requests: Floats
    gists: Floats
    tools: Indices
    """For each case, its tools' rows in `gists`, padded."""
    offered: Mask
    right: Mask
    signals: Floats
    cosine_scale: Floats


def with_few_tools(cases: list[Case]) -> list[Case]:
    """Some cases again, with one to three tools. In bfcl a lone tool is never right, which must not be learnt."""
    draw, cut = random.Random(0), []
    for case in cases[::4]:
        tools = sorted(draw.sample(case.tools, len(case.tools)), key=lambda tool: tool["name"] not in case.right)
        cut.append(replace(case, set=f"{case.set}{CUT}", tools=tools[: draw.choice([1, 1, 1, 2, 3])]))
    return cut


def gather(cases: list[Case], rows: list[Json]) -> Data:
    shape = len(cases), max(len(case.tools) for case in cases)
    tools, offered, right = np.zeros(shape, int), np.zeros(shape, bool), np.zeros(shape, bool)
    signals, first = np.zeros((*shape, 5), np.float32), 0
    gists: list[list[float]] = []
    for at, (case, row) in enumerate(zip(cases, rows, strict=True)):
        if row["gists"] is not None:
            first = len(gists)
            gists += row["gists"]
        size = len(case.tools)
        tools[at, :size], offered[at, :size] = range(first, first + size), True
        right[at, :size] = [tool["name"] in case.right for tool in case.tools]
        signals[at, :size] = row["evidence"]["signals"]
    evidence = [row["evidence"] for row in rows]
    requests = np.array([row["request"] for row in evidence], np.float32)
    scale = np.array([[row["cosine_scale"]] for row in rows], np.float32)
    return Data(cases, evidence, requests, np.array(gists, np.float32), tools, offered, right, signals, scale)


def cosines(data: Data, requests: Floats, gists: Floats) -> Floats:
    return np.take_along_axis(requests @ gists.T, data.tools, 1) * data.cosine_scale


def adapted_cosines(data: Data, taught: Mask) -> tuple[Floats, Json]:
    taught = taught & data.right.any(1)
    one, other = learning.fit_adapters(
        data.requests[taught], data.gists, data.tools[taught], data.offered[taught], data.right[taught]
    )
    weights = {"request_adapter": one.as_json(), "tool_adapter": other.as_json()}
    return cosines(data, one.apply(data.requests), other.apply(data.gists)), weights


def features(data: Data, signals: Floats, fusion: Floats) -> tuple[Indices, Floats]:
    """The top tools, and what screen.rs computes about them."""
    scores = np.where(data.offered, signals @ fusion, -1e9)
    top, (second, best) = scores.argmax(1), np.sort(scores)[:, -2:].T
    share, size = 1 / np.exp(scores - best[:, None]).sum(1), data.offered.sum(1)
    length = np.log1p([row["words"] for row in data.evidence])
    margin = np.minimum(best - second, 6) * (size > 1)
    columns = [best, margin, share, np.log(share), np.log(np.minimum(size, 25)), size == 1, length]
    return top, np.column_stack([*columns, signals[np.arange(len(top)), top]]).astype(np.float32)


def answers(data: Data, top: Indices, chances: Floats, thresholds: dict[str, float]) -> list[Json]:
    rows = []
    for case, evidence, at, (tool, none, _) in zip(data.cases, data.evidence, top, chances, strict=True):
        best, picks = (
            case.tools[at]["name"],
            evidence["may_pick"] and tool >= thresholds["pick" if len(case.tools) > 1 else "alone"],
        )
        declines = evidence["may_decline"] and none >= thresholds["decline" if len(case.tools) > 1 else "alone"]
        rows.append(
            {
                "outcome": "tool" if picks else "none" if declines else "unsure",
                "pick": best if picks else None,
                "best": best,
            }
        )
    return rows


def fit(data: Data, signals: Floats, cues: list[str] | None, weights: Floats) -> tuple[Indices, Floats, Json]:
    """Learns from the cases that have a weight, and answers for all. Without cues, nothing of the text is read."""
    fusion = learning.fit_ranking(signals, data.offered, data.right, weights)
    top, numbers = features(data, signals, fusion)
    is_right = data.right[np.arange(len(top)), top]
    classes = np.where(is_right, 0, np.where(data.right.any(1), 2, 1))
    text = np.zeros((len(top), 0), np.float32)
    if cues:
        held = [[cue in found for cue in cues] for found in (set(row["cues"]) for row in data.evidence)]
        text = np.hstack([data.requests, CUE_SIZE * np.array(held, np.float32)])
    on_numbers, on_text = learning.fit_classes(numbers, text, classes, weights, (FEATURE_PENALTY, TEXT_PENALTY))
    screen = {"fusion": learning.rounded(fusion), "features": learning.rounded(on_numbers)}
    if cues:
        screen["request"] = learning.rounded(on_text[: -len(cues)])
        screen["cues"] = dict(zip(cues, learning.rounded(CUE_SIZE * on_text[-len(cues) :]), strict=True))
    return top, learning.softmax(on_numbers[0] + numbers @ on_numbers[1:] + text @ on_text), screen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="a folder of labelled sets; see routing_sets.py")
    parser.add_argument("--any", nargs="+", metavar="ENCODER", help="encoders with vectors of one size")
    parser.add_argument("--routewatch", default="routewatch")
    args = parser.parse_args()
    cases = routing_sets.load(args.sets) + routing_sets.load_own()
    cases += with_few_tools(cases)
    models = [f"embedded:{name}" for name in args.any] if args.any else ["embedded"]
    rows = [
        row for model in models for row in routing_sets.ask(args.routewatch, ["--evidence", "--model", model], cases)
    ]
    cases *= len(models)
    data = gather(cases, rows)

    catalogs = sorted(
        {(case.set, zlib.crc32(case.catalog.encode()), case.catalog) for case in cases if CUT not in case.set}
    )
    fold_of = {(name, catalog): at % FOLDS for at, (name, _, catalog) in enumerate(catalogs)}
    folds = np.array([fold_of[case.set.removesuffix(CUT), case.catalog] for case in cases])
    own = np.array([case.set == OWN for case in cases])
    own_or_cut = np.array([case.set.removesuffix(CUT) == OWN for case in cases])
    # A large set counts for more, but not in proportion.
    sizes = Counter(case.set for case in cases)
    weights = np.array(
        [sizes[case.set] ** -0.6 * EMPHASIS.get((case.set, bool(case.right)), 1) for case in cases], np.float32
    )

    cues = None
    adapters: Json = {}
    if args.any:
        thresholds, unseen = THRESHOLDS_FOR_ANY, cosines(data, data.requests, data.gists)
        data.signals[..., 3:] = 0
    else:
        thresholds, (unseen, adapters) = THRESHOLDS, adapted_cosines(data, own)
        # The rest must learn how far to trust the adapter on catalogues that it has not seen.
        for fold in range(FOLDS):
            held_out = own_or_cut & (folds == fold)
            unseen[held_out] = adapted_cosines(data, own & (folds != fold))[0][held_out]
        counts = Counter(cue for row in data.evidence for cue in row["cues"])
        cues = sorted(cue for cue, count in counts.items() if count >= RAREST_CUE)
    signals = np.dstack([data.signals, unseen])

    top, chances, screen = fit(data, signals, cues, weights)
    file = FOLDER / ("screen-any.json" if args.any else "screen.json")
    file.write_text(json.dumps(thresholds | screen | adapters, separators=(",", ":")) + "\n")
    print(f"As fitted:\n{routing_sets.table(cases, answers(data, top, chances, thresholds))}\n")
    for fold in range(FOLDS):
        held_out = folds == fold
        fold_top, fold_chances, _ = fit(data, signals, cues, weights * ~held_out)
        top[held_out], chances[held_out] = fold_top[held_out], fold_chances[held_out]
    print(f"On held-out catalogues:\n{routing_sets.table(cases, answers(data, top, chances, thresholds))}")


if __name__ == "__main__":
    main()
