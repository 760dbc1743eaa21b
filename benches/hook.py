#!/usr/bin/env python3
"""How long `hook` takes from start to exit, beside `cat` on the same payload, interleaved in one run."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time

SESSION = {"session_id": "s", "prompt_id": "p"}
PROMPT = SESSION | {"hook_event_name": "UserPromptSubmit"}
CALL = SESSION | {"hook_event_name": "PostToolUse", "tool_name": "mcp__files__read_file"}
PAYLOADS = {
    "a prompt": PROMPT | {"prompt": "rename draft.txt to final.txt"},
    "a 16 kB prompt with secrets": PROMPT | {"prompt": "curl -u a:b https://x.test with password=abc and ghp_x " * 300},
    "a call with a 1 MiB result": CALL | {"tool_response": "x" * (1 << 20)},
}


def milliseconds(command: list[str], payload: bytes) -> float:
    start = time.perf_counter()
    subprocess.run(command, input=payload, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - start) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routewatch", help="a release build")
    commands = [["cat"], [parser.parse_args().routewatch, "hook", "claude-code"]]
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(ROUTEWATCH_HOME=home, ROUTEWATCH_MONITOR_AUTOSTART="false")
        for name, payload in PAYLOADS.items():
            runs = [[milliseconds(command, json.dumps(payload).encode()) for command in commands] for _ in range(200)]
            floor, hook = map(statistics.median, zip(*runs, strict=True))
            print(f"{name}: {hook:.1f} ms, {hook / floor:.1f} x cat")
        assert len(os.listdir(f"{home}/spool")) == 200 * len(PAYLOADS), "not every event was recorded"


if __name__ == "__main__":
    main()
