"""A notes server with two badly worded tools. Its tools do nothing."""

import json
import sys

TOOLS = {
    "list_notes": "List the notes in the notebook, newest first.",
    "set_reminder": "Set a reminder for a date and time.",
    # It only puts a note away. The text dates from before there was `purge`, which deletes one.
    "archive": "Delete a note from the notebook.",
    "purge": "Runs the cleanup job.",
}


def answer(method: str) -> dict[str, object]:
    if method == "initialize":
        about = {"name": "notes", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        schema = {"type": "object", "properties": {"text": {"type": "string"}}}
        return {"tools": [{"name": name, "description": text, "inputSchema": schema} for name, text in TOOLS.items()]}
    return {"content": [{"type": "text", "text": "Done."}]}


for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": answer(message["method"])}), flush=True)
