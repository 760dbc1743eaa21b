"""A router that is told its answers by the message: `needs files.a|files.b files.c`, and `wrong` for a correction.

It appends each question to the file that its first argument names.
"""

import json
import sys
from pathlib import Path

for line in sys.stdin:
    with Path(sys.argv[1]).open("a") as log:
        log.write(line)
    text = json.loads(line)["text"]
    if text == "crash":
        sys.exit(1)
    needs = [
        {"tools": [dict(zip(("server", "tool"), tool.split("."), strict=True)) for tool in need.split("|")]}
        for need in text.partition("needs ")[2].split()
    ]
    print(json.dumps({"needs": needs, "corrects": "wrong" in text}), flush=True)
