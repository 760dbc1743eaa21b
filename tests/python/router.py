"""A router that is told its answers by the message: `needs files.a|files.b files.c`, and `wrong` for a correction.

A tool may have an operation, as in `files.a(get)`. It appends each question to the file that its first argument names.
"""

import json
import re
import sys
from pathlib import Path

KEYS = ("server", "tool", "operation")

for line in sys.stdin:
    with Path(sys.argv[1]).open("a") as log:
        log.write(line)
    text = json.loads(line)["text"]
    if text == "unsure":
        print(json.dumps({"unsure": True}), flush=True)
        continue
    if text == "crash":
        sys.exit(1)
    needs = [
        {"tools": [dict(zip(KEYS, re.findall(r"[^.()]+", tool), strict=False)) for tool in need.split("|")]}
        for need in text.partition("needs ")[2].split()
    ]
    print(json.dumps({"needs": needs, "corrects": "wrong" in text}), flush=True)
