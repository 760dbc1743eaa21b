#!/usr/bin/env python3
"""`proxy` beside nginx, interleaved in one run: a call's round trip, calls per CPU second, and idle streams' memory.

A second nginx shows what ratio two equal programs get. The figures count only if routewatch recorded every call.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

from compare import recorded_calls
from proxies import Bench, Load
from ratios import Figures, median, ratio, shuffled

LOADS = {
    "100 B": Load(1500, 100, 1),
    "100 B, 64 connections": Load(60, 100, 64),
    "100 B, no session": Load(1500, 100, 1, "token"),
    "100 B, as events": Load(1500, 100, 1, "events"),
    "1 MiB": Load(30, 1 << 20, 1),
}
PATHS = ["nginx", "nginx again", "proxy", "proxy --capture"]
STREAMS = 2000


def idle_memory(bench: Bench, name: str) -> float:
    proxy = bench.start_proxy(name)
    command = bench.loader("idle", STREAMS, proxy.address)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as idle:
        assert idle.stdout and json.loads(idle.stdout.readline())["streams"] == STREAMS
        time.sleep(1)
        peak = proxy.mib("VmHWM")
    assert idle.returncode == 0
    proxy.stop()
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routewatch", help="a release build")
    parser.add_argument("--beside", nargs="+", default=[], metavar="PROGRAM", help="other builds to time")
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--load", choices=LOADS, action="append", help="only this load")
    parser.add_argument("--apart", action="store_true", help="keep the load off the proxy's core")
    args = parser.parse_args()
    loads = {title: LOADS[title] for title in args.load or LOADS}
    runs: dict[str, dict[str, list[Figures]]] = {title: {name: [] for name in PATHS + args.beside} for title in loads}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        bench = Bench(args.routewatch, folder, running, args.apart)
        bench.start_upstream()
        proxies = {name: bench.start_proxy(name) for name in PATHS}
        proxies |= {build: bench.start_proxy("proxy", build) for build in args.beside}
        for number in range(args.rounds):
            for title, load in loads.items():
                for name in shuffled(proxies, number):
                    runs[title][name].append(bench.drive(load, proxies[name]))
        memory = {name: idle_memory(bench, name) for name in PATHS if name != "nginx again"}
        running.close()
        made = 2 * args.rounds * sum(load.calls() for load in loads.values())
        if (recorded := recorded_calls(args.routewatch)) != made:
            sys.exit(f"routewatch recorded {recorded} of {made} calls, so its times do not count")
    print("| Reply | Path | Round trip, µs | x nginx | Calls per CPU second | x nginx |\n|---|---|--:|--:|--:|--:|")
    for title, rows in runs.items():
        for name, each in rows.items():
            cells = [title, name]
            for key in ("p50_us", "per_cpu_second"):
                cells += [f"{median(each, key):,.0f}", "" if name == "nginx" else ratio(each, rows["nginx"], key)]
            print(f"| {' | '.join(cells)} |")
    sizes = (f"{name} {mib:.0f} MiB ({mib / memory['nginx']:.2f} x)" for name, mib in memory.items())
    print(f"\n{STREAMS} idle streams: {', '.join(sizes)}")
    print(f"All {made} calls through routewatch were recorded.")


if __name__ == "__main__":
    main()
