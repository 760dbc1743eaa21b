"""A new user of Claude Code and Codex runs `routewatch init` in a terminal, and gives every recommended answer.

    first_run.py ROUTEWATCH

Like run_host.py, it needs a throwaway HOME and a network namespace of its own. It prints what the terminal showed.
"""

import json
import os
import subprocess
import sys

import run_host
import scripted_model
from in_terminal import converse
from run_host import HOME, PROGRAMS, write

ONLY_IN_CODEX = "quokka9"


def main(routewatch):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    to_claude, to_codex = [], []
    claude, variables = run_host.claude_code(scripted_model.start(to_claude))
    codex, _ = run_host.codex(scripted_model.start(to_codex))
    write(".claude/settings.json", {"env": variables})
    os.environ["PATH"] = f"{PROGRAMS}:{os.environ['PATH']}"
    called = scripted_model.PROMPTS["called"]
    runs = [[*claude, prompt] for prompt in scripted_model.PROMPTS.values()] + [[*codex, f"{called} {ONLY_IN_CODEX}"]]
    for run in runs:
        write("project/draft.txt", "hello\n")
        subprocess.run(run, cwd=HOME / "project", stdin=subprocess.DEVNULL, stdout=sys.stderr, timeout=180, check=True)
        (HOME / "project/final.txt").unlink(missing_ok=True)
    to_claude.clear()
    to_codex.clear()

    dialogue = [("files? [y/N]", "y"), ("each change? [Y/n]", ""), ("routing? [Y/n]", "")]
    dialogue += [("Use claude-code:haiku? [Y/n", ""), ("turns of Codex, ", "")]
    print(converse([routewatch, "init"], dialogue))
    subprocess.run([routewatch, "serve", "--once"], stdout=sys.stderr, check=True)
    sent = json.dumps(to_claude)
    assert all(prompt in sent for prompt in scripted_model.PROMPTS.values()), sent
    assert ONLY_IN_CODEX not in sent, sent
    assert not to_codex, to_codex


if __name__ == "__main__":
    main(sys.argv[1])
