"""A router of your own as the shadow: `routewatch serve --model "command:python3 router.py"`.

It reads a question a line and writes an answer a line. This one needs each tool whose name's words are all in the
message, and is unsure if there is none. Put your own model or rules in `answer`.
"""

import json
import re
import sys
from typing import Any


def words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+", text.lower()))


def answer(question: dict[str, Any]) -> dict[str, Any]:
    needs = [
        {"tools": [{"server": server["name"], "tool": tool["name"]}], "optional": False}
        for server in question["servers"]
        for tool in server["tools"]
        if words(tool["name"]) <= words(question["text"])
    ]
    return {"needs": needs} if needs else {"unsure": True}


for line in sys.stdin:
    print(json.dumps(answer(json.loads(line))), flush=True)
