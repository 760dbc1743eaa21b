"""How time and memory grow with the store: `growth.py [--sizes 100000,1000000] [--store URL]`. Linux only.

One `wrap` and one monitor run throughout, with the lexical shadow. At each size the readers are timed.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

from traffic import Host

STEP = 5000


def resident_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Run:
    def __init__(self, routewatch: Path, folder: Path, store: str) -> None:
        self.routewatch, self.folder = routewatch, folder
        settings = {"HOME": str(folder), "SHADOW_MODEL": "lexical", "MONITOR_LISTEN": "127.0.0.1:0", "STORE_URL": store}
        self.environment = {f"ROUTEWATCH_{name}": value for name, value in settings.items()}
        self.environment["ROUTEWATCH_MONITOR_AUTOSTART"] = "false"
        self.monitor = subprocess.Popen([routewatch, "serve"], env=self.environment, stderr=subprocess.DEVNULL)
        state = folder / "run/monitor.json"
        while not state.exists():
            assert self.monitor.poll() is None, "the monitor did not start"
            time.sleep(0.05)
        self.url = f"http://{json.loads(state.read_text())['address']}/metrics"
        self.host = Host(routewatch, self.environment)
        self.feeding = 0.0

    def total(self, name: str) -> float:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url) as reply:
            lines = reply.read().decode().splitlines()
        return sum(float(line.rsplit(" ", 1)[1]) for line in lines if line.startswith(f"routewatch_{name}"))

    def feed(self, size: int) -> None:
        """As fast as the monitor takes it. The last turn stays open."""
        started = time.monotonic()
        while self.host.calls < size:
            self.host.call(min(STEP, size - self.host.calls))
            while self.total("replays_total") < self.host.calls - (2 * STEP if self.host.calls < size else 1):
                time.sleep(0.25)
        self.feeding += time.monotonic() - started
        assert self.total("tool_calls_total") == size and self.total("events_dropped_total") == 0

    def scrape_ms(self) -> float:
        started = time.monotonic()
        self.total("scored_turns")
        return 1000 * (time.monotonic() - started)

    def command(self, *words: str) -> tuple[float, float]:
        """Its seconds, and its peak memory in MiB."""
        started = time.monotonic()
        child = subprocess.Popen([self.routewatch, *words], env=self.environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0, words
        return time.monotonic() - started, usage.ru_maxrss / 1024

    def measure(self, size: int) -> dict[str, float]:
        self.feed(size)
        figures = {
            "turns": size,
            "ingest and replay, s": self.feeding,
            "the monitor's processor time, s": processor_seconds(self.monitor.pid),
            "the monitor's peak memory, MiB": resident_mib(self.monitor.pid),
            "wrap's peak memory, MiB": resident_mib(self.host.wrap.pid),
            "the store, MB": self.total("store_bytes") / 1e6,
            "scrape (median of 21), ms": statistics.median(self.scrape_ms() for _ in range(21)),
        }
        for name, *rest in [["report"], ["harvest", "--output", "-"]]:
            median = sorted(self.command(name, *rest) for _ in range(5))[2]
            figures[f"{name} (median of 5), s"], figures[f"{name}'s peak memory, MiB"] = median
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--routewatch", type=Path, default=Path("target/release/routewatch"))
    parser.add_argument("--sizes", default="100000,1000000")
    parser.add_argument("--store", default="", help="an empty PostgreSQL database, in place of SQLite")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run = Run(arguments.routewatch.resolve(), Path(folder), arguments.store)
        try:
            columns = [run.measure(int(size)) for size in arguments.sizes.split(",")]
        finally:
            run.host.close()
            run.monitor.terminate()
            run.monitor.wait()
    for name in columns[0]:
        cells = " | ".join(f"{column[name]:,.1f}" for column in columns)
        print(f"| {name} | {cells} | {columns[-1][name] / columns[0][name]:.1f} |")


if __name__ == "__main__":
    main()
