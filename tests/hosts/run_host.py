"""Sets a real host up with `routewatch init`, and runs it headless through the scripted model's three prompts.

    run_host.py claude-code|gemini|codex|codex-app|copilot ROUTEWATCH [remote]

`codex-app` runs the server behind Codex's app, with a conversation for each prompt.

It works in HOME, which must be a throwaway one. Run it in a network namespace of its own, so that the host finds the
scripted model and nothing else.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import remote_server
import scripted_model

HOME = Path.home().resolve()
PROGRAMS = Path(__file__).resolve().parent / "node_modules/.bin"
SERVER = {
    "command": str(PROGRAMS.parents[2] / "node/node_modules/.bin/mcp-server-filesystem"),
    "args": [str(HOME / "project")],
}


def write(name, content):
    (HOME / name).parent.mkdir(parents=True, exist_ok=True)
    (HOME / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=2))


def claude_code(url):
    write(".claude.json", {"mcpServers": {"my-files": SERVER}})
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return ["claude", "--allowedTools=mcp__my-files,Bash(ls)", "-p"], env


def gemini(url):
    settings = {
        "mcpServers": {"my-files": SERVER | {"trust": True}},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
    }
    write(".gemini/settings.json", settings)
    env = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    return ["gemini", "-m", "gemini-2.5-flash", "-p"], env


def codex(url):
    entry = {"url": SERVER["url"], "bearer_token_env_var": "FILES_TOKEN"} if "url" in SERVER else SERVER
    server = "\n".join(f"{key} = {json.dumps(value)}" for key, value in entry.items())
    config = f"""model = "scripted"
model_provider = "scripted"
# Codex leaves out a server that takes over a second to start, as one may on a busy machine.
mcp_optional_startup_grace_ms = 30000

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"

[mcp_servers.my-files]
{server}
default_tools_approval_mode = "approve"
"""
    write(".codex/config.toml", config)
    return ["codex", "exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"], {}


def converse_in_app(env):
    """Each conversation is closed before the next, which then has the server's tools only from Codex's memory."""
    command, pipe = ["codex", "app-server"], subprocess.PIPE
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as app:

        def ask(method, params, until=None):
            assert app.stdin
            assert app.stdout
            print(json.dumps({"id": 1, "method": method, "params": params}), file=app.stdin, flush=True)
            for message in map(json.loads, app.stdout):
                assert "error" not in message, message
                if message.get("method") == until:
                    return message.get("result")
            raise EOFError

        ask("initialize", {"clientInfo": {"name": "app", "version": "1"}})
        for prompt in scripted_model.PROMPTS.values():
            started = ask("thread/start", {"cwd": str(HOME / "project"), "config": {"bypass_hook_trust": True}})
            thread = {"threadId": started["thread"]["id"]}
            ask("turn/start", thread | {"input": [{"type": "text", "text": prompt}]}, "turn/completed")
            ask("thread/archive", thread)
            while any((HOME / ".routewatch/run/alive").iterdir()):
                time.sleep(0.05)


def copilot(url):
    # With VS Code there too, the hook file that both run says `hook vscode`.
    write(".vscode/extensions/extensions.json", "[]")
    write(".copilot/mcp-config.json", {"mcpServers": {"my-files": SERVER | {"tools": ["*"]}}})
    env = {"COPILOT_PROVIDER_BASE_URL": url, "COPILOT_PROVIDER_TYPE": "anthropic", "COPILOT_PROVIDER_API_KEY": "dummy"}
    return ["copilot", "--allow-all-tools", "-p"], env | {"COPILOT_MODEL": "scripted", "COPILOT_OFFLINE": "true"}


def main(host, routewatch, remote=None):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    if remote:
        SERVER.clear()
        SERVER.update(type="http", url=remote_server.start(), headers={"Authorization": "Bearer ${FILES_TOKEN}"})
    seen = []
    set_ups = {"claude-code": claude_code, "gemini": gemini, "codex": codex, "codex-app": codex, "copilot": copilot}
    command, variables = set_ups[host](scripted_model.start(seen))
    write("project/draft.txt", "hello\n")
    subprocess.run([routewatch, "init", "--yes"], check=True)
    env = {
        "HOME": str(HOME),
        "FILES_TOKEN": remote_server.TOKEN,
        "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
    } | variables
    if host == "codex-app":
        converse_in_app(env)
        assert all("move_file" in json.dumps(request["tools"]) for request in seen), "the tools were not on offer"
    else:
        for prompt in scripted_model.PROMPTS.values():
            run = [*command, prompt]
            subprocess.run(run, cwd=HOME / "project", env=env, stdin=subprocess.DEVNULL, timeout=180, check=True)
    assert (HOME / "project/final.txt").exists(), "the MCP call did not reach the server"
    assert "routewatch" not in json.dumps(seen), "something of routewatch reached the model"


if __name__ == "__main__":
    main(*sys.argv[1:])
