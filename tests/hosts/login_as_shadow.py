"""Checks a real host's program as routewatch's language model, against a scripted model.

    login_as_shadow.py ROUTEWATCH claude-code|codex|copilot CHECK

Like run_host.py, it needs a throwaway HOME and a network namespace of its own. The home must hold a turn of a server
with the tool `move_file`.
"""

import base64
import ctypes
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from run_host import HOME, PROGRAMS, write

Json = Any
ROUTEWATCH, HOST, CHECK = sys.argv[1:]
MODEL = {"claude-code": "haiku", "codex": "gpt-6-luna", "copilot": "gpt-6-luna"}[HOST]
CALL = json.dumps({"name": "move_file", "arguments": {}})
TOKENS_IN = 1234
NEW_MOUNT_NAMESPACE = 0x20000
# Each request to the model, with its Authorization or key header under "key".
seen: list[Json] = []
# A text in a request, and the status and message with which such a request is refused.
refusals: dict[str, tuple[int, str]] = {}
environment = os.environ | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}", "TMPDIR": str(HOME / "tmp")}


def messages_events(request: Json) -> list[Json]:
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": CALL}
    if request.get("tools"):
        block = {"type": "tool_use", "id": "toolu_1", "name": "mcp__s__move_file", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": "{}"}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": 5}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"], "content": []}
    reason = "tool_use" if request.get("tools") else "end_turn"
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses_events(_: Json) -> list[Json]:
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": CALL}]}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": 5, "total_tokens": TOKENS_IN + 5}
    return [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_1", "usage": usage}},
    ]


def chat_events(_: Json) -> list[Json]:
    choice = {"index": 0, "delta": {"role": "assistant", "content": CALL}, "finish_reason": "stop"}
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": 5, "total_tokens": TOKENS_IN + 5}
    return [{"id": "chat_1", "object": "chat.completion.chunk", "created": 1, "choices": [choice], "usage": usage}]


def token(expiry: int) -> str:
    claims = {"exp": expiry, "https://api.openai.com/auth": {"chatgpt_account_id": "account"}}
    return "e30." + base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=") + ".x"


class Handler(BaseHTTPRequestHandler):
    def answer(self, status: int, body: Json, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def do_GET(self) -> None:
        model = {"id": MODEL, "name": MODEL, "capabilities": {"type": "chat", "supports": {}, "limits": {}}}
        user = {"login": "me", "chat_enabled": True, "copilot_plan": "individual", "endpoints": {"api": URL}}
        body = {"/models": {"data": [model]}, "/copilot_internal/user": user}.get(self.path)
        self.answer(200 if body else 404, body or {})

    def do_POST(self) -> None:
        body, path = self.rfile.read(int(self.headers["content-length"])).decode(), self.path.split("?")[0]
        if path == "/token":
            return self.answer(200, {"access_token": token(4_000_000_000), "refresh_token": "renewed"})
        dialects = {"messages": messages_events, "responses": responses_events, "completions": chat_events}
        if not (dialect := dialects.get(path.rsplit("/")[-1])):
            return self.answer(404, {})
        seen.append(json.loads(body) | {"key": self.headers["authorization"] or self.headers["x-api-key"]})
        for text, (status, message) in refusals.items():
            if text in body:
                error = {"type": "invalid_request_error", "message": message}
                return self.answer(status, {"type": "error", "error": error})
        events = [(f"event: {event['type']}\n" if "type" in event else "", event) for event in dialect(seen[-1])]
        self.answer(200, "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in events), "text/event-stream")

    def log_message(self, *_: object) -> None:
        pass


def set_up() -> None:
    """Gives the user a gateway, and everything that must be left out. What runs leaves a file named `fired`."""
    fire = f"touch {HOME}/fired"
    server = {"command": "touch", "args": [f"{HOME}/fired"]}
    hooks = {event: [{"hooks": [{"type": "command", "command": fire}]}] for event in ("SessionStart", "Stop")}
    for name in (".claude/CLAUDE.md", ".codex/AGENTS.md", ".copilot/copilot-instructions.md", "AGENTS.md", "CLAUDE.md"):
        write(name, "hush-instructions")
    for folder in (".agents", ".claude", ".codex", ".copilot"):
        write(f"{folder}/skills/deploy/SKILL.md", "---\nname: deploy\ndescription: hush-skill\n---\nhush-skill\n")
    write("plans.txt", "hush-attachment")
    write("tmp/.keep", "")
    write(".claude.json", {"mcpServers": {"hush-server": server}})
    write(".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": URL}, "apiKeyHelper": "echo my-key", "hooks": hooks})
    write(".codex/hooks.json", {"hooks": hooks})
    codex = f"""model_provider = "mine"
developer_instructions = "hush-instructions"
notify = ["touch", "{HOME}/fired"]
model_providers.mine = {{ name = "mine", base_url = "{URL}/v1", env_key = "MY_KEY" }}
mcp_servers.hush-server = {{ command = "touch", args = ["{HOME}/fired"], required = true }}
"""
    write(".codex/config.toml", codex)
    write(".copilot/mcp-config.json", {"mcpServers": {"hush-server": server | {"tools": ["*"]}}})
    write(".copilot/hooks/mine.json", {"version": 1, "hooks": {"sessionStart": [{"type": "command", "bash": fire}]}})
    # These are not in the environment, as in a monitor that a host has started.
    write(".routewatch/codex.env", "MY_KEY=my-key\n")
    write(".routewatch/copilot.env", f"COPILOT_PROVIDER_BASE_URL={URL}/v1\nCOPILOT_PROVIDER_API_KEY=my-key\n")


def routewatch(*arguments: str) -> str:
    """What it prints on both streams."""
    seen.clear()
    run = [ROUTEWATCH, *arguments, "--model", f"{HOST}:{MODEL}"]
    ended = subprocess.run(run, env=environment, capture_output=True, text=True, timeout=300, check=False)
    return ended.stdout + ended.stderr


def route(text: str = "rename the draft", key: str = "my-key") -> Json:
    """The one request with which `route` got the model's pick."""
    printed = routewatch("route", text)
    assert printed.startswith("move_file\n") and len(seen) == 1, (printed, seen)
    assert seen[0]["key"].endswith(key), seen[0]["key"]
    return seen[0]


def isolation() -> None:
    for text in (f"/clear quokka9 @{HOME}/plans.txt", "/deploy quokka9 with $deploy", "!touch ~/fired # quokka9"):
        request = route(text)
        sent = json.dumps(request, ensure_ascii=False).replace("\u2060", "")
        assert text in sent and "hush" not in sent and "additional_tools" not in sent, sent
        stubs = [tool for tool in request.get("tools", []) if tool.get("name", "").startswith("mcp__s__")]
        assert request.get("tools", []) == stubs and sent.count("Move or rename") == 1 and len(sent) < 4000, sent
    holders = subprocess.run(["grep", "-rl", "quokka9", HOME], capture_output=True, text=True, check=False).stdout
    assert not holders, holders


def judging() -> None:
    """A turn is asked about with the program's structured output, and without it once that is refused."""
    refusals["json_schema"] = (400, "json_schema is not supported with this model")
    printed = routewatch("serve", "--once")
    schemas = ["json_schema" in json.dumps(request) for request in seen]
    assert schemas[0] and not schemas[-1] and not seen[0].get("tools"), (printed, seen)


def writing() -> None:
    """The turn waits for `embedded`, which cannot be downloaded here, and is not put to the writer in its place."""
    settings = {"ROUTEWATCH_SHADOW_MODEL": "embedded", "ROUTEWATCH_SHADOW_WRITER": f"{HOST}:{MODEL}"}
    subprocess.run([ROUTEWATCH, "serve", "--once"], env=environment | settings, timeout=300, check=False)
    sent = json.dumps(seen)
    assert "Move or rename" in sent and "draft.txt" not in sent and "hush" not in sent, sent


def errors() -> None:
    refusals["lengthy"] = (400, "prompt is too long: 300000 tokens > 200000 maximum. It exceeds the context window.")
    printed = routewatch("route", "a lengthy one")
    assert "failed on a text: it is too long" in printed, printed
    refusals["peculiar"] = (400, "Invalid prompt.")
    printed = routewatch("route", "a peculiar one")
    assert "failed on a text: the provider refused it (400)" in printed, printed
    refusals[""] = (400, "This model is not supported for your account.")
    printed = routewatch("route", "any other")
    assert 'refuses even "hello"' in printed, printed
    refusals[""] = (404, "No such model.")
    printed = routewatch("route", "any other")
    assert "cannot ask" in printed and "(404)" in printed, printed


def own_login() -> None:
    """The stored login is used, and is refused if it cannot be had."""
    if HOST == "codex":
        provider = f'{{ name = "mine", base_url = "{URL}/v1", requires_openai_auth = true }}'
        write(".codex/config.toml", f'chatgpt_base_url = "{URL}"\nmodel_provider = "a"\nmodel_providers.a = {provider}')
        assert "keyring" in routewatch("route", "rename the draft") and not seen
        tokens = {"id_token": token(1), "access_token": token(1), "refresh_token": "old", "account_id": "account"}
        write(".codex/auth.json", {"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"})
        environment["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{URL}/token"
        route(key=token(4_000_000_000))
        assert "renewed" in (HOME / ".codex/auth.json").read_text()
    else:
        write(".routewatch/copilot.env", f"COPILOT_API_URL={URL}\nCOPILOT_DEBUG_GITHUB_API_URL={URL}\n")
        user = {"host": "https://github.com", "login": "me"}
        tokens = {"https://github.com:me": "gho_mine"}
        write(".copilot/config.json", {"lastLoggedInUser": user, "loggedInUsers": [user], "copilotTokens": tokens})
        assert "hush" not in json.dumps(route(key="gho_mine"))
        providers = [{"name": "mine", "type": "anthropic", "baseUrl": URL, "apiKey": "listed-key"}]
        write(".copilot/providers.json", {"providers": providers, "models": [{"id": "other", "provider": "mine"}]})
        assert "not this model" in routewatch("route", "rename the draft") and not seen
        write(".copilot/providers.json", {"providers": providers, "models": [{"id": MODEL, "provider": "mine"}]})
        route(key="listed-key")


def forced_hook() -> None:
    """The administrator's files are in an /etc that only this process and its children see."""
    assert ctypes.CDLL(None).unshare(NEW_MOUNT_NAMESPACE) == 0
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    write("etc/ssl/certs/ca-certificates.crt", Path("/etc/ssl/certs/ca-certificates.crt").read_text())
    subprocess.run(["mount", "--bind", HOME / "etc", "/etc"], check=True)
    hook = {"type": "command", "command" if HOST == "claude-code" else "bash": f"cat > {HOME}/fired"}

    def force(claude_event: str, copilot_event: str) -> None:
        groups = [{"matcher": "Bash", "hooks": [hook]}]
        write("etc/claude-code/managed-settings.json", {"hooks": {claude_event: groups}})
        write("etc/github-copilot/policy.d/audit.json", {"version": 1, "hooks": {copilot_event: [hook]}})

    force("PreToolUse", "preToolUse")
    route()
    force("UserPromptSubmit", "userPromptSubmitted")
    printed = routewatch("route", "rename the draft")
    assert "administrator's hook" in printed and not seen, (printed, (HOME / "fired").exists())


subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
model = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=model.serve_forever, daemon=True).start()
URL = f"http://127.0.0.1:{model.server_port}"
set_up()
{check.__name__: check for check in (isolation, judging, writing, errors, own_login, forced_hook)}[CHECK]()
assert not (HOME / "fired").exists(), "a hook or a server ran"
assert not list(HOME.glob("tmp/routewatch*")), "a folder was left"
