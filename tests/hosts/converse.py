"""Takes the real Claude Code through one conversation with the scripted model, after `routewatch init`.

    converse.py ROUTEWATCH

Like run_host.py, it needs a throwaway HOME and a network namespace of its own.
"""

import os
import subprocess
import sys

import scripted_model
from run_host import HOME, PROGRAMS, claude_code, write

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
command, variables = claude_code(scripted_model.start([]))
for name in ("draft", "lease", "notes"):
    write(f"project/{name}.txt", "hello\n")
subprocess.run([sys.argv[1], "init", "--yes"], check=True)
env = {"HOME": str(HOME), "PATH": f"{PROGRAMS}:{os.environ['PATH']}"} | variables
for number, prompt in enumerate(scripted_model.CONVERSATION):
    run = [*command, prompt, *(["--continue"] if number else [])]
    subprocess.run(run, cwd=HOME / "project", env=env, stdin=subprocess.DEVNULL, timeout=180, check=True)
