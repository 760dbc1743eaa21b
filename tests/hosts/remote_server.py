"""A Streamable HTTP server with one tool, `move_file`, that answers only those who have its token."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "sesame"
SCHEMA = {"type": "object", "properties": {"source": {"type": "string"}, "destination": {"type": "string"}}}
TOOLS = [{"name": "move_file", "description": "Move or rename files and directories.", "inputSchema": SCHEMA}]


def outcome(method, params):
    if method == "initialize":
        info = {"name": "files", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method == "tools/call":
        folder = os.path.expanduser("~/project")
        os.rename(*(os.path.join(folder, params["arguments"][key]) for key in ("source", "destination")))
        return {"result": {"content": [{"type": "text", "text": "Moved."}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_known = self.headers["authorization"] == f"Bearer {TOKEN}"
        self.send_response(401 if not is_known else 200 if "id" in message else 202)
        self.send_header("content-type", "application/json")
        self.end_headers()
        if is_known and "id" in message:
            reply = {"jsonrpc": "2.0", "id": message["id"]} | outcome(message["method"], message.get("params"))
            self.wfile.write(json.dumps(reply).encode())


def start():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/mcp"
