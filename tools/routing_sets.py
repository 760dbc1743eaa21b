"""Labelled routing cases, and how a shadow's answers score on them.

A folder holds sets. A set is NAME.catalogs.json, {catalog: [tool, ...]}, and NAME.jsonl, one
{"query", "catalog", "expect", "also"?} a line, where `expect` is a tool's name or null.
A file of examples is {catalog: examples}, each as `routewatch catalog --examples` takes them.
"""

import json
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

OWN = "own"
MOST_WRONG = 0.10
MOST_NULLS_GIVEN_A_TOOL = {"bfcl": 0.06}
MOST_NULLS_GIVEN_A_TOOL_ELSEWHERE = 0.02
LEAST_DECIDED = {"bfcl": 0.45, "metatool": 0.45}
WITH_EXAMPLES = {"first": 0.85, "decided": 0.5, "wrong": 0.03}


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


def load_own() -> list[Case]:
    """The project's own cases, which are model-written and model-labelled."""
    cases = []
    for file in sorted(Path(__file__).with_name("cases").glob("*.toml")):
        server = tomllib.loads(file.read_text("utf-8"))
        tools: list[Json] = []
        for tool in server["tool"]:
            properties = {name: {"description": about} for name, about in tool.get("parameters", {}).items()}
            schema = {"type": "object", "properties": properties}
            tools.append({"name": tool["name"], "description": tool["description"], "inputSchema": schema})
            cases += [Case(OWN, file.stem, query, tools, frozenset([tool["name"]])) for query in tool["requests"]]
        cases += [Case(OWN, file.stem, query, tools, frozenset()) for query in server["none"]]
    return cases


def teach(routewatch: str, examples: Json, cases: list[Case]) -> None:
    """Stores the examples of the cases' catalogues in routewatch's home."""
    with tempfile.TemporaryDirectory() as folder:
        tools_file, examples_file = Path(folder, "tools.json"), Path(folder, "examples.json")
        for name, tools in {case.catalog: case.tools for case in cases}.items():
            tools_file.write_text(json.dumps(tools))
            examples_file.write_text(json.dumps(examples[name]))
            command = [routewatch, "catalog", name, "--file", str(tools_file), "--examples", str(examples_file)]
            if code := subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
                sys.exit(code)


def as_lines(cases: list[Case]) -> bytes:
    return "".join(json.dumps({"query": case.query, "tools": case.tools}) + "\n" for case in cases).encode()


def ask(routewatch: str, flags: list[str], cases: list[Case]) -> list[Json]:
    with tempfile.TemporaryFile() as questions:
        questions.write(as_lines(cases))
        questions.seek(0)
        done = subprocess.run([routewatch, "route", "--batch", *flags], stdin=questions, stdout=subprocess.PIPE)
    if done.returncode != 0:
        sys.exit(done.returncode)
    return [json.loads(line) for line in done.stdout.splitlines()]


def figures(cases: list[Case], answers: list[Json]) -> dict[str, list[list[bool]]]:
    """For each set and each column of the table, whether each case that it covers counts."""
    sets = {}
    for name in sorted({case.set for case in cases}):
        pairs = [(case, answer) for case, answer in zip(cases, answers, strict=True) if case.set == name]
        tool_cases = [(case, answer) for case, answer in pairs if case.right]
        sets[name] = [
            [answer["best"] in case.right for case, answer in tool_cases],
            [answer["outcome"] != "unsure" for _, answer in tool_cases],
            [answer["pick"] not in case.right for case, answer in tool_cases if answer["outcome"] != "unsure"],
            [answer["outcome"] == "tool" for case, answer in pairs if not case.right],
            [answer["outcome"] == "none" for case, answer in pairs if not case.right],
        ]
    return sets


def table(cases: list[Case], answers: list[Json]) -> str:
    """Each set's figures, as Markdown."""

    def share(flags: list[bool]) -> str:
        return f"{sum(flags) / len(flags):.1%} ({sum(flags)}/{len(flags)})" if flags else "-"

    rows = ["| Set | Right tool first | Tool cases decided | Of those, wrong | Null cases given a tool | Given none |"]
    rows.append("|---|--:|--:|--:|--:|--:|")
    rows += [f"| {name} | {' | '.join(map(share, columns))} |" for name, columns in figures(cases, answers).items()]
    return "\n".join(rows)


def outside_limits(cases: list[Case], answers: list[Json], has_examples: bool) -> list[str]:
    """The sets on which the answers miss the limits that `embedded` is held to."""
    limits = WITH_EXAMPLES if has_examples else {}
    return [
        name
        for name, (first, decided, wrong, given, _) in figures(cases, answers).items()
        if sum(first) < limits.get("first", 0) * len(first)
        or sum(wrong) > limits.get("wrong", MOST_WRONG) * len(wrong)
        or sum(given) > MOST_NULLS_GIVEN_A_TOOL.get(name, MOST_NULLS_GIVEN_A_TOOL_ELSEWHERE) * len(given)
        or sum(decided) < limits.get("decided", LEAST_DECIDED.get(name, 0)) * len(decided)
    ]
