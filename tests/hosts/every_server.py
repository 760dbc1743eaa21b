"""Gives the real Claude Code a plugin's server, a shared one, one behind a login and a plugin's twin, and calls each.

    every_server.py ROUTEWATCH

It needs what run_host.py needs.
"""

import json
import os
import subprocess
import sys
import urllib.request

import scripted_model
from run_host import HOME, PROGRAMS, SERVER, claude_code, write

CALLS = {
    "move the file draft.txt to final.txt": ("mcp__plugin_kit_files__move_file", scripted_model.MOVE),
    "get the file info of final.txt": ("mcp__shared__get_file_info", {"path": "final.txt"}),
    "name the audience of my token": ("mcp__locked__audience", {}),
    "create a directory called attic": ("mcp__twin__create_directory", {"path": "attic"}),
}


def files_in(folder):
    (HOME / folder).mkdir(exist_ok=True)
    return SERVER | {"args": [*SERVER["args"], str(HOME / folder)]}


def log_in(routewatch, url):
    with subprocess.Popen([routewatch, "login", url], stdout=subprocess.PIPE, text=True) as login:
        page = next(line.strip() for line in login.stdout if line.strip().startswith("http"))
        urllib.request.urlopen(page, timeout=30).close()
        assert login.wait(timeout=30) == 0


def main(routewatch, url):
    seen = []
    _, variables = claude_code(scripted_model.start(seen))
    env = {"HOME": str(HOME), "PATH": f"{PROGRAMS}:{os.environ['PATH']}"} | variables

    def run(*command):
        subprocess.run(command, cwd=HOME / "project", env=env, stdin=subprocess.DEVNULL, timeout=180, check=True)

    write(".claude.json", {"mcpServers": {"locked": {"type": "http", "url": url}, "twin": files_in("both")}})
    write("project/draft.txt", "hello\n")
    write("project/.mcp.json", {"mcpServers": {"shared": files_in("team")}})
    shared = (HOME / "project/.mcp.json").read_bytes()
    market = {"name": "mine", "owner": {"name": "me"}, "plugins": [{"name": "kit", "source": "./kit"}]}
    write("market/.claude-plugin/marketplace.json", market)
    write("market/kit/.claude-plugin/plugin.json", {"name": "kit", "version": "1.0.0"})
    write("market/kit/.mcp.json", {"mcpServers": {"files": files_in("own"), "double": files_in("both")}})
    run("claude", "plugin", "marketplace", "add", str(HOME / "market"))
    run("claude", "plugin", "install", "kit@mine")
    log_in(routewatch, url)
    run(routewatch, "init", "--yes", "--check")

    for prompt, (tool, arguments) in CALLS.items():
        scripted_model.CONVERSATION[prompt] = (tool, arguments, "Done.")
        run("claude", f"--allowedTools={tool}", "-p", prompt)
    assert (HOME / "project/final.txt").exists() and (HOME / "project/attic").exists(), "a call did not arrive"
    assert (HOME / "project/.mcp.json").read_bytes() == shared, "the shared file has changed"
    assert "plugin_kit_double" not in json.dumps(seen), "the plugin's twin was offered too"


if __name__ == "__main__":
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    script = PROGRAMS.parents[2] / "node/oauth-server.js"
    with subprocess.Popen(["node", script], stdout=subprocess.PIPE, text=True) as locked:
        try:
            main(sys.argv[1], locked.stdout.readline().strip())
        finally:
            locked.kill()
