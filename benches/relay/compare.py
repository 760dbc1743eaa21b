#!/usr/bin/env python3
"""The round trip of a tool call through `wrap`, beside a relay that only copies bytes, interleaved in one run.

Everything shares one core, so a round trip is the work done and not the waking of another core.
socat takes part if it is installed. The times count only if routewatch recorded every call.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ratios import Figures, cores, median, pinned, ratio, shuffled


@dataclass(frozen=True)
class Load:
    name: str
    calls: int
    reply_bytes: int
    quotes: bool = False


LOADS = [Load("100 B", 2000, 100), Load("100 B, quoted", 2000, 100, quotes=True), Load("1 MiB", 60, 1 << 20)]


def paths(bench: str, routewatch: str) -> dict[str, list[str]]:
    server = [bench, "server"]
    found = {"direct": server, "floor": [bench, "relay", *server]}
    if shutil.which("socat"):
        found["socat"] = ["socat", "-b65536", "-", f"EXEC:{bench} server,pipes"]
    found["wrap"] = [routewatch, "wrap", "--name", "bench", "--", *server]
    found["wrap --capture"] = [routewatch, "wrap", "--name", "bench", "--capture", "--", *server]
    return found


def measure(bench: str, commands: dict[str, list[str]], rounds: int) -> dict[str, dict[str, list[Figures]]]:
    runs: dict[str, dict[str, list[Figures]]] = {load.name: {name: [] for name in commands} for load in LOADS}
    for number in range(rounds):
        for load in LOADS:
            environment = os.environ | ({"WIREBENCH_QUOTE": "1"} if load.quotes else {})
            for name in shuffled(commands, number):
                driver = [bench, "drive", str(load.calls), str(load.reply_bytes), *commands[name]]
                driver = pinned(cores()[0], driver)
                done = subprocess.run(driver, env=environment, capture_output=True, check=True, timeout=120)
                runs[load.name][name].append(json.loads(done.stdout))
    return runs


def forget_cached(program: str) -> None:
    """Linux may cache a file that was just written in pieces of 2 MiB, and counts all of one that a process touches."""
    with open(program, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def recorded_calls(routewatch: str) -> int:
    report = subprocess.run([routewatch, "report", "--format", "json"], capture_output=True, check=True)
    return int(json.loads(report.stdout)["servers"][0]["calls"]["ok"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routewatch", help="a release build")
    parser.add_argument("--beside", nargs="+", default=[], metavar="PROGRAM", help="other builds to time")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(ROUTEWATCH_HOME=f"{scratch}/home", ROUTEWATCH_MONITOR_AUTOSTART="false")
        bench, source = f"{scratch}/wirebench", Path(__file__).with_name("wirebench.rs")
        subprocess.run(["rustc", "-O", "--edition", "2021", str(source), "-o", bench], check=True)
        forget_cached(args.routewatch)
        commands = paths(bench, args.routewatch)
        for number, build in enumerate(args.beside):
            forget_cached(build)
            commands[build] = ["env", f"ROUTEWATCH_HOME={scratch}/{number}", *paths(bench, build)["wrap"]]
        results = measure(bench, commands, args.rounds)
        made = 2 * args.rounds * sum(load.calls + load.calls // 10 for load in LOADS)
        if (recorded := recorded_calls(args.routewatch)) != made:
            sys.exit(f"routewatch recorded {recorded} of {made} calls, so its times do not count")
    print("| Reply | Path | x floor | Median, µs | 99th percentile, µs | Start-up, ms | Peak memory, MiB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for load, rows in results.items():
        for name, each in rows.items():
            row = {key: median(each, key) for key in each[0]}
            times = f"{ratio(each, rows['floor'], 'p50_us')} | {row['p50_us']:.1f} | {row['p99_us']:.0f}"
            print(f"| {load} | {name} | {times} | {row['ready_ms']:.1f} | {row['peak_kib'] / 1024:.1f} |")
    print(f"\nAll {made} calls through routewatch were recorded.")


if __name__ == "__main__":
    main()
