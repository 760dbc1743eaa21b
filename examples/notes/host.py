"""A host whose choices are written down: `host.py SCRIPT COMMAND...`.

Each line of the script is one conversation: the tool to call, a colon, and what the user asked.
"""

import json
import subprocess
import sys
from pathlib import Path


def converse(command: list[str], tool: str, request: str) -> None:
    client = {"name": "example-host", "version": "1"}
    messages: list[dict[str, object]] = [
        {"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "clientInfo": client}},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
        {"id": 3, "method": "tools/call", "params": {"name": tool, "arguments": {"routewatch_request": request}}},
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdin and server.stdout
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            if "id" in message:
                json.loads(server.stdout.readline())


for line in Path(sys.argv[1]).read_text().splitlines():
    converse(sys.argv[2:], *line.split(": ", 1))
