"""Has the real Claude Code show routewatch's notice in its terminal, and then go on with the same conversation.

    notice.py ROUTEWATCH

A notice must be due in HOME. Like run_host.py, it needs a throwaway HOME and a network namespace of its own.
"""

import json
import os
import pty
import re
import select
import subprocess
import sys
import termios
import time

import scripted_model
from run_host import HOME, PROGRAMS, claude_code, write

PATIENCE = 120
ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=]*[a-zA-Z]|\s")
FIRST, SECOND = "hello there", "and good night"

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
seen: list[scripted_model.Json] = []
command, variables = claude_code(scripted_model.start(seen))
project = HOME / "project"
answered = {
    "hasCompletedOnboarding": True,
    "customApiKeyResponses": {"approved": [variables["ANTHROPIC_API_KEY"]]},
    "projects": {str(project): {"hasTrustDialogAccepted": True}},
}
write(".claude.json", answered)
write("project/draft.txt", "hello\n")
subprocess.run([sys.argv[1], "init", "--yes"], check=True)
env = {"HOME": str(HOME), "PATH": f"{PROGRAMS}:{os.environ['PATH']}", "TERM": "xterm-256color"} | variables

# Nobody would see a notice in this run, so it must be left for the next.
subprocess.run([*command, FIRST], cwd=project, env=env, stdin=subprocess.DEVNULL, timeout=PATIENCE, check=True)

terminal, other_end = pty.openpty()
termios.tcsetwinsize(terminal, (50, 200))
screen = bytearray()


def wait_until(is_so):
    deadline = time.monotonic() + PATIENCE
    while not is_so():
        assert time.monotonic() < deadline, ESCAPES.sub(b" ", screen).decode(errors="replace")
        if select.select([terminal], [], [], 0.1)[0]:
            screen.extend(os.read(terminal, 65536))


def shows(text):
    """Claude Code moves the cursor in place of writing spaces."""
    return ESCAPES.sub(b"", text.encode()) in ESCAPES.sub(b"", screen)


def has_both_turns(request):
    return all(words in json.dumps(request.get("messages")) for words in (FIRST, "Done.", SECOND))


with subprocess.Popen(["claude", FIRST], cwd=project, env=env, stdin=other_end, stdout=other_end) as host:
    try:
        wait_until(lambda: shows("routewatch has 1 new finding about your MCP servers (failing)."))
        os.write(terminal, SECOND.encode())
        wait_until(lambda: shows(SECOND))
        os.write(terminal, b"\r")
        wait_until(lambda: any(map(has_both_turns, seen)))
    finally:
        host.kill()
assert "routewatch" not in json.dumps(seen), "something of routewatch reached the model"
