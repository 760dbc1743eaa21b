"""Runs `routewatch serve --once` with the real Claude Code as the shadow, and prints what its model was sent.

    claude_as_shadow.py ROUTEWATCH

Like run_host.py, it needs a throwaway HOME and a network namespace of its own.
"""

import json
import os
import subprocess
import sys

import scripted_model
from run_host import PROGRAMS

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
seen = []
variables = {"ANTHROPIC_BASE_URL": scripted_model.start(seen), "ANTHROPIC_API_KEY": "dummy"}
env = os.environ | variables | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
subprocess.run([sys.argv[1], "serve", "--once", "--model", "claude-code:haiku"], env=env, stdout=sys.stderr, check=True)
print(json.dumps(seen))
