"""Two monitors that take events into PostgreSQL, against one: `intake.py --store URL PROGRAM...`.

Each round makes a schema of its own in that database with `psql`, and drops it. Two homes fill their spools first. Then
the two are worked off, one after the other or side by side.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from costs import settings
from traffic import Host

CALLS = 10_000
ROUNDS = 3
SCHEMA = "routewatch_benchmark"
# Any command that reads the store takes the spool in first, and this one then has nothing to show.
COMMANDS = {"taking in": ["turns", "--json", "--since", "1s"], "taking in and replaying": ["serve", "--once"]}


def seconds(program: Path, url: str, command: list[str], is_side_by_side: bool) -> float:
    psql = ["psql", "--quiet", url, "--command"]
    subprocess.run([*psql, f"CREATE SCHEMA {SCHEMA}"], check=True)
    try:
        with tempfile.TemporaryDirectory() as folder:
            store = {"ROUTEWATCH_STORE_URL": f"{url}{'&' if '?' in url else '?'}options=-c%20search_path%3D{SCHEMA}"}
            homes = [settings(f"{folder}/{number}") | store for number in range(2)]
            for home in homes:
                subprocess.run([program, "serve", "--once"], env=home, check=True, stdout=subprocess.DEVNULL)
                host = Host(program, home)
                host.call(CALLS)
                host.close()
            time.sleep(1)
            started = time.monotonic()
            for group in [homes] if is_side_by_side else [[home] for home in homes]:
                running = [subprocess.Popen([program, *command], env=home, stdout=subprocess.DEVNULL) for home in group]
                assert all(monitor.wait() == 0 for monitor in running)
            return time.monotonic() - started
    finally:
        subprocess.run([*psql, f"SET client_min_messages = error; DROP SCHEMA {SCHEMA} CASCADE"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", type=lambda path: Path(path).resolve())
    parser.add_argument("--store", required=True, help="a PostgreSQL database")
    arguments = parser.parse_args()
    for name, command in COMMANDS.items():
        cells = []
        for program in arguments.programs:
            rounds = [
                [seconds(program, arguments.store, command, both) for both in (False, True)] for _ in range(ROUNDS)
            ]
            one, two = (2 * CALLS / statistics.median(times) for times in zip(*rounds, strict=True))
            cells.append(f"{one:,.0f} | {two:,.0f} | {two / one:.2f}")
        print(f"| Calls a second, {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
