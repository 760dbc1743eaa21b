"""How workers scale against a slow model: `workers.py --store URL`. It purges that PostgreSQL database.

Each worker has a home of its own. The model is a stand-in that takes a quarter of a second.
"""

import argparse
import json
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from traffic import REPEATS, Host

DELAY = 0.25
TURNS = 160
asked: list[str] = []


class SlowModel(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        asked.append(json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][0]["content"])
        time.sleep(DELAY)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"message": {"tool_calls": [{"function": {"name": "move_file"}}]}}).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def seconds(routewatch: Path, settings: dict[str, str], workers: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        homes = [settings | {"ROUTEWATCH_HOME": f"{folder}/{number}"} for number in range(workers)]
        subprocess.run([routewatch, "purge", "--yes"], env=homes[0], check=True, stdout=subprocess.DEVNULL)
        host = Host(routewatch, homes[0])
        for _ in range(TURNS):
            # No two phrasings are alike, or a stored answer would serve.
            host.call(1)
            host.calls += 4 * REPEATS
        host.close()
        subprocess.run([routewatch, "report"], env=homes[0], check=True, stdout=subprocess.DEVNULL)
        asked.clear()
        started = time.monotonic()
        running = [
            subprocess.Popen([routewatch, "serve", "--once"], env=home, stdout=subprocess.DEVNULL) for home in homes
        ]
        assert all(worker.wait() == 0 for worker in running)
        assert len(asked) == len(set(asked)) == TURNS, "each turn is asked about once"
        return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--routewatch", type=Path, default=Path("target/dist/routewatch"))
    parser.add_argument("--store", required=True, help="a PostgreSQL database that holds nothing of value")
    arguments = parser.parse_args()
    model = ThreadingHTTPServer(("127.0.0.1", 0), SlowModel)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    settings = {
        "ROUTEWATCH_STORE_URL": arguments.store,
        "ROUTEWATCH_MONITOR_AUTOSTART": "false",
        "ROUTEWATCH_SHADOW_MODEL": "ollama:slow",
        "ROUTEWATCH_SHADOW_SAMPLES": "1",
        "OLLAMA_HOST": f"127.0.0.1:{model.server_port}",
    }
    times = {workers: seconds(arguments.routewatch.resolve(), settings, workers) for workers in (1, 2, 4)}
    for workers, taken in times.items():
        print(f"| {workers} | {TURNS / taken:.1f} | {times[1] / taken:.2f} |")


if __name__ == "__main__":
    main()
