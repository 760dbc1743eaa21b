"""What the monitor costs, for one or more builds side by side: `costs.py PROGRAM...`. Linux only."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from traffic import Host

CALLS = 20_000
BURST = 40
ROUNDS = 3
SETTLING_SECONDS = 100
WATCHED_SECONDS = 20


def settings(home: str, shadow: str = "lexical") -> dict[str, str]:
    own = {"HOME": home, "SHADOW_MODEL": shadow, "MONITOR_LISTEN": "127.0.0.1:0", "MONITOR_AUTOSTART": "false"}
    others = {name: value for name, value in os.environ.items() if not name.startswith("ROUTEWATCH_")}
    return others | {f"ROUTEWATCH_{name}": value for name, value in own.items()}


def monitor_seconds(program: Path, environment: dict[str, str]) -> float:
    """The CPU time that it takes to work the spool off."""
    monitor = subprocess.Popen([program, "serve", "--once"], env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(monitor.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime


def over_threads(pid: int, file: str) -> list[str]:
    return [path.read_text() for path in Path(f"/proc/{pid}/task").glob(f"*/{file}")]


def call_costs(program: Path) -> tuple[float, float]:
    """The monitor's and `wrap`'s CPU time for a call, in microseconds."""
    with tempfile.TemporaryDirectory() as home:
        host = Host(program, settings(home))
        host.call(CALLS)
        time.sleep(0.5)
        nanoseconds = sum(int(times.split()[0]) for times in over_threads(host.wrap.pid, "schedstat"))
        host.close()
        return 1e6 * monitor_seconds(program, settings(home)) / CALLS, nanoseconds / 1e3 / CALLS


def burst_seconds(program: Path, turns: int) -> float:
    with tempfile.TemporaryDirectory() as home:
        host = Host(program, settings(home))
        host.exchange([{"id": "hello", "method": "initialize", "params": {"clientInfo": {"name": "claude-code"}}}])
        time.sleep(0.5)

        def hook(turn: str, event: str, **fields: object) -> None:
            payload = json.dumps({"session_id": "s", "prompt_id": turn, "hook_event_name": event, **fields})
            subprocess.run([program, "hook", "claude-code"], env=settings(home), input=payload, text=True, check=True)

        for turn in map(str, range(turns)):
            hook(turn, "UserPromptSubmit", prompt=f"rename draft{turn}.txt")
            call = {"name": "move_file", "_meta": {"claudecode/toolUseId": turn}}
            host.exchange([{"id": turn, "method": "tools/call", "params": call}])
            hook(turn, "PostToolUse", tool_name="mcp__files__move_file", tool_use_id=turn)
            hook(turn, "Stop")
        host.close()
        return monitor_seconds(program, settings(home))


def wake_ups(pid: int) -> int:
    return sum(int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0]) for status in over_threads(pid, "status"))


def idle_costs(programs: list[Path]) -> list[tuple[float, float]]:
    """Each monitor's wake-ups a second and its memory in MiB, some time after the encoder has judged a few turns."""
    with tempfile.TemporaryDirectory() as folder:
        homes = [settings(f"{folder}/{place}", "embedded") for place in range(len(programs))]
        monitors = []
        try:
            for program, environment in zip(programs, homes, strict=True):
                monitors.append(subprocess.Popen([program, "serve"], env=environment, stderr=subprocess.DEVNULL))
                host = Host(program, environment)
                host.call(20)
                host.close()
            time.sleep(SETTLING_SECONDS)
            before = [wake_ups(monitor.pid) for monitor in monitors]
            time.sleep(WATCHED_SECONDS)
            return [
                (
                    (wake_ups(monitor.pid) - count) / WATCHED_SECONDS,
                    int(Path(f"/proc/{monitor.pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024,
                )
                for monitor, count in zip(monitors, before, strict=True)
            ]
        finally:
            for monitor in monitors:
                monitor.terminate()
                monitor.wait()


def measure(program: Path) -> dict[str, float]:
    monitor, wrap = call_costs(program)
    small, large = (burst_seconds(program, turns) for turns in (BURST, 4 * BURST))
    return {
        "The monitor's CPU for a call, µs": monitor,
        "The same, against `wrap`'s": monitor / wrap,
        f"CPU for a burst of {4 * BURST} hook turns, s": large,
        f"The same, against a burst of {BURST}": large / small,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", type=lambda path: Path(path).resolve())
    programs = parser.parse_args().programs
    rounds = [[measure(program) for program in programs] for _ in range(ROUNDS)]
    rows = {
        name: [statistics.median(one[place][name] for one in rounds) for place in range(len(programs))]
        for name in rounds[0][0]
    }
    rows["Idle: wake-ups a second"], rows["Idle: memory, MiB"] = map(list, zip(*idle_costs(programs), strict=True))
    for name, figures in rows.items():
        print(f"| {name} | {' | '.join(f'{figure:,.1f}' for figure in figures)} |")


if __name__ == "__main__":
    main()
