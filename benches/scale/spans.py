"""What the monitor pays for agents' traces: `spans.py PROGRAM...`. It needs Linux.

The monitor is held to one core, and its time is its CPU time, from the first request until every turn is stored.
A trace is like those of real agents: a run whose model calls each repeat the tools, twice, and the whole history.
"""

import argparse
import http.client
import json
import os
import struct
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from costs import settings

SPANS_IN_REQUEST = 512
SENTENCE = "It works only within the allowed folders, and says why if it cannot do what was asked. "
SCHEMA = {"type": "object", "properties": {"path": {"type": "string", "description": SENTENCE}}, "required": ["path"]}
TOOLS = [{"name": f"tool_{n}", "description": f"Does job {n}. {SENTENCE * 4}", "parameters": SCHEMA} for n in range(15)]
DEFINITIONS = json.dumps([{"type": "function", **tool} for tool in TOOLS])
PARAMETERS = json.dumps({"function_tools": [{**tool, "toolset_id": "files"} for tool in TOOLS]})


@dataclass
class Span:
    trace: int
    number: int
    at: int
    attributes: dict[str, str]

    def ids(self) -> tuple[bytes, bytes, bytes]:
        """Its trace's, its own and its parent's. The run is number 1."""
        own, run = ((self.trace << 20 | number).to_bytes(8) for number in (self.number, 1))
        return self.trace.to_bytes(16), own, run if self.number > 1 else b""


def message(role: str, **part: object) -> dict[str, object]:
    return {"role": role, "parts": [part]}


def trace(number: int, calls: int, earlier_turns: int) -> list[Span]:
    spans: list[Span] = []
    start = time.time_ns() - 10**10

    def add(operation: str, attributes: dict[str, str]) -> None:
        names = {"gen_ai.operation.name": operation, "gen_ai.agent.name": "clerk"}
        names["gen_ai.conversation.id"] = f"conversation-{number // 5:08}"
        place = len(spans) + 1
        spans.append(Span(number, place, start + place * 10**6, names | attributes))

    add("invoke_agent", {})
    history = [message(role, type="text", content=SENTENCE * 3) for role in ["user", "assistant"] * earlier_turns]
    history.append(message("user", type="text", content=f"do job {number % 15} for the file draft{number}.txt"))
    for step in range(calls + 1):
        tool, call = f"tool_{(number + step) % 15}", f"call_{number}_{step}"
        answer = message("assistant", type="tool_call", id=call, name=tool, arguments={"path": f"draft{number}.txt"})
        if step == calls:
            answer = message("assistant", type="text", content=f"That is done. {SENTENCE}")
        content = {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([answer])}
        tools = {"gen_ai.tool.definitions": DEFINITIONS, "model_request_parameters": PARAMETERS}
        add("chat", {"gen_ai.request.model": "a-model"} | tools | content)
        if step < calls:
            result = {"gen_ai.tool.call.result": json.dumps({"content": SENTENCE})}
            add("execute_tool", {"gen_ai.tool.name": tool, "gen_ai.tool.call.id": call} | result)
            add("execute_tool", {"gen_ai.tool.name": tool, "mcp.method.name": "tools/call"})
            history += [answer, message("tool", type="tool_call_response", id=call, response=SENTENCE)]
    return spans[1:] + spans[:1]


def field(tag: int, content: bytes) -> bytes:
    head, length = bytearray([tag << 3 | 2]), len(content)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + content


def as_protobuf(spans: list[Span]) -> bytes:
    def one(span: Span) -> bytes:
        ids = b"".join(map(field, (1, 2, 4), span.ids()))
        times = struct.pack("<BQBQ", 7 << 3 | 1, span.at, 8 << 3 | 1, span.at + 10**5)
        pairs = (field(1, key.encode()) + field(2, field(1, text.encode())) for key, text in span.attributes.items())
        return field(2, ids + times + b"".join(field(9, pair) for pair in pairs))

    return field(1, field(2, b"".join(map(one, spans))))


def as_json(spans: list[Span]) -> bytes:
    def one(span: Span) -> dict[str, Any]:
        ids = dict(zip(("traceId", "spanId", "parentSpanId"), map(bytes.hex, span.ids()), strict=True))
        pairs = [{"key": key, "value": {"stringValue": text}} for key, text in span.attributes.items()]
        return {**ids, "startTimeUnixNano": str(span.at), "endTimeUnixNano": str(span.at + 10**5), "attributes": pairs}

    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": list(map(one, spans))}]}]}).encode()


@dataclass
class Cost:
    seconds: float
    traces: int
    spans: int
    size: int
    peak_mib: float


def cost(program: Path, traces: int, calls: int = 2, earlier_turns: int = 5, kind: str = "x-protobuf") -> Cost:
    with tempfile.TemporaryDirectory() as home:
        # Judging a turn costs the same whatever its source, so it is left out.
        environment = settings(home) | {f"ROUTEWATCH_SHADOW_{rate}_RATE": "0" for rate in ("SAMPLE", "SILENT_SAMPLE")}
        monitor = subprocess.Popen([program, "serve"], env=environment, stderr=subprocess.DEVNULL)
        try:
            os.sched_setaffinity(monitor.pid, {max(os.sched_getaffinity(0))})
            connection = http.client.HTTPConnection(address(Path(home)))
            spans, size = 0, 0
            waiting: list[Span] = []
            for number in range(1, traces + 1):
                waiting += trace(number, calls, earlier_turns)
                if len(waiting) >= SPANS_IN_REQUEST // (1 + earlier_turns // 25) or number == traces:
                    body = as_json(waiting) if kind == "json" else as_protobuf(waiting)
                    connection.request("POST", "/v1/traces", body, {"Content-Type": f"application/{kind}"})
                    reply = connection.getresponse()
                    assert (reply.status, reply.read().strip(b"{}")) == (200, b"")
                    spans, size, waiting = spans + len(waiting), size + len(body), []
            deadline = time.monotonic() + 300
            while stored_turns(connection) < traces:
                assert time.monotonic() < deadline, "some traces have made no turn"
                time.sleep(2)
            times = Path(f"/proc/{monitor.pid}/stat").read_text().rsplit(")")[-1].split()[11:13]
            peak = Path(f"/proc/{monitor.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            return Cost(sum(map(int, times)) / os.sysconf("SC_CLK_TCK"), traces, spans, size, int(peak) / 1024)
        finally:
            monitor.kill()
            monitor.wait()


def address(home: Path) -> str:
    state = home / "run/monitor.json"
    while not (state.exists() and (found := json.loads(state.read_text() or "{}").get("address"))):
        time.sleep(0.05)
    return str(found)


def stored_turns(connection: http.client.HTTPConnection) -> float:
    connection.request("GET", "/metrics")
    lines = connection.getresponse().read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("routewatch_turns_total{"))


def measure(program: Path, traces: int) -> dict[str, float]:
    usual, many, in_json = cost(program, traces), cost(program, 5 * traces), cost(program, traces, kind="json")
    longer, wordier = cost(program, traces // 10, calls=26), cost(program, traces // 10, earlier_turns=450)

    def against_usual(other: Cost) -> float:
        return other.seconds / other.traces / (usual.seconds / usual.traces)

    return {
        "A span's size, KB": usual.size / usual.spans / 1000,
        "Spans a second, protobuf": many.spans / many.seconds,
        "Spans a second, JSON": in_json.spans / in_json.seconds,
        f"Peak memory for {usual.spans:,} spans, MiB": usual.peak_mib,
        f"Peak memory for {many.spans:,} spans, MiB": many.peak_mib,
        "A trace with ten times the spans, against the usual": against_usual(longer),
        "A trace with ten times the bytes, against the usual": against_usual(wordier),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", type=lambda path: Path(path).resolve())
    parser.add_argument("--traces", type=int, default=4000, help="how many the usual run sends")
    arguments = parser.parse_args()
    columns = [measure(program, arguments.traces) for program in arguments.programs]
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{column[name]:,.1f}' for column in columns)} |")


if __name__ == "__main__":
    main()
