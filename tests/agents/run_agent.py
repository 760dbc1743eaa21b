"""run_agent.py AGENT SERVER...: has one of the agents here take four turns with a scripted model on loopback.

SERVER is the command of a filesystem server for the current folder. Whatever must not be stored starts with "hush".
"""

import json
import os
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = Any
FOLDER = Path("hush-argument")
# Each prompt with the calls that it leads to, one after the other. The last call fails.
SCRIPT: dict[str, list[tuple[str, Json]]] = {
    "find every file matching *.log": [("search_files", {"path": str(FOLDER), "pattern": "*.log"})],
    "get the file info of result.log": [
        ("get_file_info", {"path": f"{FOLDER}/hush-result.log"}),
        ("count_words", {"text": "hush-argument"}),
    ],
    "show a recursive tree of the project": [],
    "create a directory called attic": [("read_text_file", {"path": f"{FOLDER}/attic"})],
}
REPLY = "That is all, hush-reply."


def fresh(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex[:12]}"


def next_call(messages: list[Json]) -> Json:
    at = max(index for index, message in enumerate(messages) if message.get("role") == "user")
    content = messages[at]["content"]
    calls = SCRIPT[content if isinstance(content, str) else content[0]["text"]]
    answered = sum(each.get("role") == "tool" or each.get("type") == "function_call_output" for each in messages[at:])
    if answered == len(calls):
        return None
    name, arguments = calls[answered]
    return {"name": name, "arguments": json.dumps(arguments)}


def chat_completions(request: Json) -> Json:
    message: Json = {"role": "assistant", "content": REPLY}
    if call := next_call(request["messages"]):
        message |= {"content": None, "tool_calls": [{"id": fresh("call"), "type": "function", "function": call}]}
    return {
        "id": fresh("chatcmpl"),
        "object": "chat.completion",
        "created": 1,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }


def responses(request: Json) -> Json:
    text = {"type": "output_text", "text": REPLY, "annotations": []}
    item: Json = {"type": "message", "role": "assistant", "content": [text]}
    if call := next_call(request["input"]):
        item = {"type": "function_call", "call_id": fresh("call")} | call
    return {
        "id": fresh("resp"),
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "output": [item | {"id": fresh("item"), "status": "completed"}],
        "usage": {
            "input_tokens": 1,
            "output_tokens": 1,
            "total_tokens": 2,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        # The real API echoes these, and instrumentors read them from the echo.
        "tools": request.get("tools", []),
        "instructions": request.get("instructions"),
    }


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        dialect = responses if self.path.endswith("/responses") else chat_completions
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(dialect(request) | {"model": f"{request['model']}-1"}).encode())

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "hush-result.log").touch()

    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    environment = {name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")}
    environment |= {"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1"}

    agent = Path(__file__).with_name(sys.argv[1])
    runtime = ["node"] if agent.suffix == ".js" else [sys.executable, "-B"]
    command = [*runtime, str(agent), *sys.argv[2:]]
    subprocess.run(command, input="\n".join(SCRIPT), text=True, env=environment, check=True, timeout=300)


main()
