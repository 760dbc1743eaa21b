#!/usr/bin/env python3
"""`proxy` beside nginx, interleaved in one run: a call's round trip, calls per CPU second, and idle streams' memory.

Linux only. The figures count only if routewatch recorded every call.
"""

import argparse
import json
import os
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from compare import Figures, medians, recorded_calls

NGINX = """daemon off; master_process off; pid {port}.pid; error_log stderr; events {{ worker_connections 8192; }}
http {{ access_log off; upstream mcp {{ server {upstream}; keepalive 64; keepalive_requests 1000000; }}
  server {{ listen {listen}; keepalive_requests 1000000; location / {{ proxy_pass http://mcp; proxy_http_version 1.1;
    proxy_set_header Connection ""; proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k; }} }} }}"""
# Calls on each connection, bytes of a reply, connections.
LOADS = {"100 B": (2000, 100, 1), "1 MiB": (60, 1 << 20, 1), "100 B, 64 connections": (100, 100, 64)}
STREAMS = 2000


@dataclass
class Proxy:
    pid: int
    address: str

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def peak_mib(self) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def launch(command: list[str], running: ExitStack) -> "subprocess.Popen[str]":
    process = running.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    running.callback(process.terminate)
    return process


def start(name: str, routewatch: str, upstream: str, folder: str, running: ExitStack) -> Proxy:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    listen = f"127.0.0.1:{port}"
    if name == "nginx":
        Path(folder, "nginx.conf").write_text(NGINX.format(upstream=upstream, listen=listen, port=port))
        command = ["nginx", "-p", folder, "-c", "nginx.conf"]
    else:
        command = [
            routewatch,
            *name.split(),
            "--name",
            "bench",
            "--listen",
            listen,
            "--upstream",
            f"http://{upstream}/mcp",
        ]
    process = launch(command, running)
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return Proxy(process.pid, listen)
        time.sleep(0.02)
    sys.exit(f"{name} did not start")


def drive(bench: str, load: tuple[int, int, int], proxy: Proxy) -> Figures:
    before = proxy.cpu_seconds()
    done = subprocess.run([bench, "drive", *map(str, load), proxy.address], stdout=subprocess.PIPE, check=True)
    # The observer finishes a little later.
    time.sleep(0.15)
    return dict(json.loads(done.stdout), per_cpu_second=calls(load) / (proxy.cpu_seconds() - before))


def calls(load: tuple[int, int, int]) -> int:
    return (load[0] + load[0] // 10) * load[2]


def idle_memory(bench: str, proxy: Proxy) -> float:
    with subprocess.Popen(
        [bench, "idle", str(STREAMS), proxy.address], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as idle:
        assert idle.stdout and json.loads(idle.stdout.readline())["streams"] == STREAMS
        time.sleep(1)
    assert idle.returncode == 0
    return proxy.peak_mib()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routewatch", help="a release build")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    names = ["nginx", "proxy", "proxy --capture"]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        os.environ.update(ROUTEWATCH_HOME=f"{folder}/home", ROUTEWATCH_MONITOR_AUTOSTART="false")
        bench, source = f"{folder}/httpbench", Path(__file__).with_name("httpbench.rs")
        subprocess.run(["rustc", "-O", "--edition", "2021", str(source), "-o", bench], check=True)
        upstream = next(launch([bench, "server"], running).stdout or iter([])).strip()
        proxies = {name: start(name, args.routewatch, upstream, folder, running) for name in names}
        runs: dict[str, dict[str, list[Figures]]] = {title: {name: [] for name in names} for title in LOADS}
        for _ in range(args.rounds):
            for title, load in LOADS.items():
                for name, proxy in proxies.items():
                    runs[title][name].append(drive(bench, load, proxy))
        memory = {name: idle_memory(bench, start(name, args.routewatch, upstream, folder, running)) for name in names}
        running.close()
        made = 2 * args.rounds * sum(map(calls, LOADS.values()))
        if (recorded := recorded_calls(args.routewatch)) != made:
            sys.exit(f"routewatch recorded {recorded} of {made} calls, so its times do not count")
    print("| Reply | Path | Round trip, µs | x nginx | Calls per CPU second | x nginx |\n|---|---|--:|--:|--:|--:|")
    for title, rows in runs.items():
        for name, each in rows.items():
            cells = [title, name]
            for key in ("p50_us", "per_cpu_second"):
                ratio = statistics.median(
                    ours[key] / theirs[key] for ours, theirs in zip(each, rows["nginx"], strict=True)
                )
                cells += [f"{medians(each)[key]:,.0f}", f"{ratio:.2f}"]
            print(f"| {' | '.join(cells)} |")
    print(f"\n{STREAMS} idle streams: " + ", ".join(f"{name} {mib:.0f} MiB" for name, mib in memory.items()))
    print(f"All {made} calls through routewatch were recorded.")


if __name__ == "__main__":
    main()
