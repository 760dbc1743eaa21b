"""Puts prompts to a real host, each in a conversation of its own, and prints all that its model was sent.

    ask_host.py claude-code|gemini|codex|copilot [PROMPT...]

Without a prompt it writes the host's config, which later runs leave as it is. It needs what run_host.py needs.
"""

import json
import os
import subprocess
import sys
from unittest import mock

import run_host
import scripted_model
from run_host import HOME, PROGRAMS


def main(host, *prompts):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    seen = []
    url = scripted_model.start(seen)
    set_up = getattr(run_host, host.replace("-", "_"))
    if not prompts:
        run_host.write("project/draft.txt", "hello\n")
        set_up(url)
        return
    with mock.patch("run_host.write"):
        command, variables = set_up(url)
    if host == "codex":
        command += ["-c", f'model_providers.scripted.base_url="{url}/v1"']
    env = {"HOME": str(HOME), "PATH": f"{PROGRAMS}:{os.environ['PATH']}"} | variables
    for prompt in prompts:
        if "my-files" in prompt:
            scripted_model.CONVERSATION[prompt] = ("get_file_info", {"path": "draft.txt"}, "Done.")
        streams = {"stdin": subprocess.DEVNULL, "stdout": sys.stderr}
        subprocess.run([*command, prompt], cwd=HOME / "project", env=env, timeout=180, check=True, **streams)
    print(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
