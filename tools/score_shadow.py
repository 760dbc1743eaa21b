#!/usr/bin/env python3
"""Scores a shadow on labelled cases, through `routewatch route --batch`."""

import argparse
from pathlib import Path

import routing_sets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="a folder of labelled sets; see routing_sets.py")
    parser.add_argument("--model", default="embedded")
    parser.add_argument("--routewatch", default="routewatch")
    args = parser.parse_args()
    cases = routing_sets.load(args.sets)
    print(routing_sets.table(cases, routing_sets.ask(args.routewatch, ["--model", args.model], cases)))


if __name__ == "__main__":
    main()
