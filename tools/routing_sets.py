"""Labelled routing cases, and how a shadow's answers score on them.

A folder holds sets. A set is NAME.catalogs.json, {catalog: [tool, ...]}, and NAME.jsonl, one
{"query", "catalog", "expect", "also"?} a line, where `expect` is a tool's name or null.
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Case:
    set: str
    catalog: str
    query: str
    tools: list[Json]
    right: frozenset[str]
    """The tools that count as right; empty where none is."""


def load(folder: Path) -> list[Case]:
    cases = []
    for catalogs_file in sorted(folder.glob("*.catalogs.json")):
        name = catalogs_file.name.removesuffix(".catalogs.json")
        catalogs = json.loads(catalogs_file.read_text("utf-8-sig"))
        for line in filter(str.strip, (folder / f"{name}.jsonl").read_text("utf-8-sig").split("\n")):
            row = json.loads(line)
            right = frozenset([row["expect"], *row.get("also", [])] if row["expect"] else [])
            cases.append(Case(name, row["catalog"], row["query"], catalogs[row["catalog"]], right))
    if not cases:
        sys.exit(f"{folder} holds no NAME.catalogs.json with a NAME.jsonl")
    return sorted(cases, key=lambda case: (case.set, case.catalog))


def ask(routewatch: str, flags: list[str], cases: list[Case]) -> list[Json]:
    questions = "".join(json.dumps({"query": case.query, "tools": case.tools}) + "\n" for case in cases)
    command = [routewatch, "route", "--batch", *flags]
    done = subprocess.run(command, input=questions.encode(), stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def table(cases: list[Case], answers: list[Json]) -> str:
    """Each set's figures, as Markdown."""

    def share(flags: list[bool]) -> str:
        return f"{sum(flags) / len(flags):.1%} ({sum(flags)}/{len(flags)})" if flags else "-"

    rows = ["| Set | Right tool first | Tool cases decided | Of those, wrong | Null cases given a tool |"]
    rows.append("|---|--:|--:|--:|--:|")
    for name in sorted({case.set for case in cases}):
        pairs = [(case, answer) for case, answer in zip(cases, answers, strict=True) if case.set == name]
        tool_cases = [(case, answer) for case, answer in pairs if case.right]
        figures = [
            [answer["best"] in case.right for case, answer in tool_cases],
            [answer["outcome"] != "unsure" for _, answer in tool_cases],
            [answer["pick"] not in case.right for case, answer in tool_cases if answer["outcome"] != "unsure"],
            [answer["outcome"] == "tool" for case, answer in pairs if not case.right],
        ]
        rows.append(f"| {name} | {' | '.join(map(share, figures))} |")
    return "\n".join(rows)
