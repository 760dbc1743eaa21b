#!/usr/bin/env python3
"""Scores a shadow on labelled cases, through `routewatch route --batch`."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import routing_sets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sets", type=Path, nargs="?", help="a folder of labelled sets (see routing_sets.py); by default tools/cases"
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ask about every Nth case only")
    parser.add_argument(
        "--examples", type=Path, metavar="FILE", help="teach these, and ask about their catalogues only"
    )
    parser.add_argument("--check", action="store_true", help="fail outside the limits that `embedded` is held to")
    parser.add_argument("--model", default="embedded")
    parser.add_argument("--routewatch", default="routewatch")
    args = parser.parse_args()
    cases = (routing_sets.load(args.sets) if args.sets else routing_sets.load_own())[:: args.every]
    with tempfile.TemporaryDirectory() as home:
        if args.examples:
            os.environ["ROUTEWATCH_HOME"] = home
            os.environ.pop("ROUTEWATCH_STORE_URL", None)
            examples = json.loads(args.examples.read_text("utf-8-sig"))
            cases = [case for case in cases if case.catalog in examples]
            if not cases:
                sys.exit(f"{args.examples} names none of the sets' catalogues")
            routing_sets.teach(args.routewatch, examples, cases)
        answers = routing_sets.ask(args.routewatch, ["--model", args.model], cases)
    print(routing_sets.table(cases, answers))
    if args.check and (missed := routing_sets.outside_limits(cases, answers, bool(args.examples))):
        sys.exit(f"Outside the limits on {', '.join(missed)}.")


if __name__ == "__main__":
    main()
