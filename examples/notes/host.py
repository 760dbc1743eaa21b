"""A host whose choices are written down: `host.py SCRIPT COMMAND...`.

Each line of the script is a turn: the tools to call, a colon, and what the user said. A line that begins with `+`
goes on with the conversation above it. A tool with a capital letter is one of the host's own. For `?Word` the host
calls the tool whose description begins with that word, as a model might. It tells routewatch of each turn through
hooks, as Claude Code does.
"""

import json
import re
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any


def hook(session: str, event: str, **fields: object) -> None:
    payload = {"session_id": session, "hook_event_name": event, **fields}
    subprocess.run(["routewatch", "hook", "claude-code"], input=json.dumps(payload), text=True, check=True)


def converse(command: list[str], turns: list[str]) -> None:
    session = str(uuid.uuid4())
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def ask(method: str, **params: object) -> Any:
            assert server.stdin and server.stdout
            request = {"jsonrpc": "2.0", "id": str(uuid.uuid4()), "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())["result"]

        ask("initialize", protocolVersion="2025-06-18", clientInfo={"name": "claude-code", "version": "1"})
        by_word = {"?" + tool["description"].split()[0]: tool["name"] for tool in ask("tools/list")["tools"]}
        for tools, request in (turn.split(": ", 1) for turn in turns):
            hook(session, "UserPromptSubmit", prompt=request)
            for tool in (by_word.get(name, name) for name in tools.lstrip("+").split()):
                if tool.islower():
                    ask("tools/call", name=tool, arguments={})
                hook(session, "PostToolUse", tool_name=f"mcp__notes__{tool}" if tool.islower() else tool, tool_input={})
            hook(session, "Stop", last_assistant_message="Done.")


for conversation in re.split(r"\n(?!\+)", Path(sys.argv[1]).read_text().strip()):
    converse(sys.argv[2:], conversation.splitlines())
