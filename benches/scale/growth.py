"""How time and memory grow with the store, for one or more builds side by side: `growth.py PROGRAM...`. Linux only.

Each build has a store of each size, with a `wrap` and a monitor with the lexical shadow that run throughout. Once all
are filled they are timed in interleaved rounds, since a machine's speed drifts over the time that filling takes.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
import urllib.request
from contextlib import ExitStack, closing
from pathlib import Path

from traffic import Host

STEP = 5000
ROUNDS = 3


def resident_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


class Run:
    def __init__(self, routewatch: Path, folder: Path, store: str) -> None:
        self.routewatch = routewatch
        settings = {"HOME": str(folder), "SHADOW_MODEL": "lexical", "MONITOR_LISTEN": "127.0.0.1:0", "STORE_URL": store}
        self.environment = {f"ROUTEWATCH_{name}": value for name, value in settings.items()}
        self.environment["ROUTEWATCH_MONITOR_AUTOSTART"] = "false"
        self.monitor = subprocess.Popen([routewatch, "serve"], env=self.environment, stderr=subprocess.DEVNULL)
        state = folder / "run/monitor.json"
        while not state.exists():
            assert self.monitor.poll() is None, "the monitor did not start"
            time.sleep(0.05)
        self.url = f"http://{json.loads(state.read_text())['address']}"
        self.host = Host(routewatch, self.environment)

    def get(self, path: str) -> str:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url + path) as reply:
            return str(reply.read().decode())

    def total(self, name: str) -> float:
        lines = self.get("/metrics").splitlines()
        return sum(float(line.rsplit(" ", 1)[1]) for line in lines if line.startswith(f"routewatch_{name}"))

    def feed(self, size: int) -> None:
        """As fast as the monitor takes it. The last turn stays open, and the three before it may wait to settle."""
        while self.host.calls < size:
            self.host.call(min(STEP, size - self.host.calls))
            while self.total("replays_total") < self.host.calls - (2 * STEP if self.host.calls < size else 4):
                time.sleep(0.1)
        assert self.total("tool_calls_total") == size and self.total("events_dropped_total") == 0

    def seconds_for(self, path: str) -> float:
        started = time.monotonic()
        self.get(path)
        return time.monotonic() - started

    def command(self, *words: str) -> tuple[float, float]:
        """Its seconds, and its peak memory in MiB."""
        started = time.monotonic()
        child = subprocess.Popen([self.routewatch, *words], env=self.environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0, words
        return time.monotonic() - started, usage.ru_maxrss / 1024

    def measure(self) -> dict[str, float]:
        started = time.monotonic()
        self.feed(self.host.calls + STEP)
        figures = {
            "ingest and replay, ms a turn": 1000 * (time.monotonic() - started) / STEP,
            "the monitor's peak memory, MiB": resident_mib(self.monitor.pid),
            "wrap's peak memory, MiB": resident_mib(self.host.wrap.pid),
            "the store, MB": self.total("store_bytes") / 1e6,
            "scrape, ms": 1000 * statistics.median(self.seconds_for("/metrics") for _ in range(21)),
            "the page, s": self.seconds_for("/"),
        }
        for name, *rest in [["report"], ["harvest", "--output", "-"]]:
            figures[f"{name}, s"], figures[f"{name}'s peak memory, MiB"] = self.command(name, *rest)
        return figures

    def close(self) -> None:
        self.host.close()
        self.monitor.terminate()
        self.monitor.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", type=lambda path: Path(path).resolve())
    parser.add_argument("--sizes", default="100000,1000000")
    parser.add_argument("--stores", nargs="+", help="an empty PostgreSQL database for each column, in place of SQLite")
    arguments = parser.parse_args()
    columns = [(program, int(size)) for program in arguments.programs for size in arguments.sizes.split(",")]
    runs = []
    with ExitStack() as stack:
        for (program, size), store in zip(columns, arguments.stores or [""] * len(columns), strict=True):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            runs.append(stack.enter_context(closing(Run(program, folder, store))))
            # The middle round is then at this size.
            runs[-1].feed(max(size - (ROUNDS + 1) // 2 * STEP, STEP))
        rounds = [[run.measure() for run in runs] for _ in range(ROUNDS)]
    for name in rounds[0][0]:
        medians = [statistics.median(one[place][name] for one in rounds) for place in range(len(runs))]
        print(f"| {name} | {' | '.join(f'{median:,.2f}' for median in medians)} | {medians[-1] / medians[0]:.3f} |")


if __name__ == "__main__":
    main()
