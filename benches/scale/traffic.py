"""Calls through a real `wrap --capture`, each its own turn."""

import json
import subprocess
import sys
from pathlib import Path

TOOLS = {
    "move_file": ("Move or rename files and directories.", "rename draft{}.txt to final.txt"),
    "read_file": ("Read the contents of a text file.", "read the contents of notes{}.md"),
    "list_directory": ("List the entries in a folder.", "list the folder project{}"),
    "search_files": ("Search for files by a glob pattern.", "search for the pattern *{}.log"),
}
# Each phrasing comes this often, so that a harvest grows with the traffic too.
REPEATS = 20


def serve() -> None:
    tools = [{"name": name, "description": about, "inputSchema": {}} for name, (about, _) in TOOLS.items()]
    for line in sys.stdin:
        request = json.loads(line)
        result = {"tools": tools} if request["method"] == "tools/list" else {}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


class Host:
    def __init__(self, routewatch: Path, environment: dict[str, str]) -> None:
        command = [str(routewatch), "wrap", "--name", "files", "--capture", "--", sys.executable, __file__]
        self.wrap = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.calls = 0
        self.exchange([{"id": 0, "method": "tools/list"}])

    def exchange(self, requests: list[dict[str, object]]) -> None:
        assert self.wrap.stdin and self.wrap.stdout
        print("\n".join(json.dumps({"jsonrpc": "2.0", **one}) for one in requests), file=self.wrap.stdin, flush=True)
        for _ in requests:
            assert self.wrap.stdout.readline()

    def call(self, count: int) -> None:
        """One call in twenty goes to the wrong tool. A batch fits into a pipe."""
        names = list(TOOLS)
        for start in range(self.calls, self.calls + count, 100):
            requests: list[dict[str, object]] = []
            for number in range(start, min(start + 100, self.calls + count)):
                words = TOOLS[names[number % 4]][1].format(number // (4 * REPEATS))
                tool = names[(number + (number // (4 * REPEATS) % 20 == 0)) % 4]
                params = {"name": tool, "arguments": {"routewatch_request": words}}
                requests.append({"id": number + 1, "method": "tools/call", "params": params})
            self.exchange(requests)
        self.calls += count

    def close(self) -> None:
        self.wrap.communicate()


if __name__ == "__main__":
    serve()
