#!/usr/bin/env python3
"""Full load through `proxy --capture`, while its upstream and its monitor are killed and started again now and then.

It fails unless the proxy's memory stays flat, and every call is recorded or counted as dropped.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from proxies import Bench, Program, free_address

CONNECTIONS = 64
# Callers come and go, and in the first third the proxy fills its table of them. The last third of the run may take
# this much more memory than the second.
GROWTH = 1.1


def total(address: str, metric: str) -> int:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/metrics") as page:
        lines = page.read().decode().splitlines()
    return int(sum(float(line.split()[-1]) for line in lines if line.startswith(f"routewatch_{metric}")))


def restarted(program: Program, start: Callable[[], Program]) -> Program:
    program.process.kill()
    program.process.wait()
    time.sleep(2)
    return start()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routewatch", help="a release build")
    parser.add_argument("--minutes", type=int, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        bench, admin, address = Bench(args.routewatch, folder, running), free_address(), free_address()
        os.environ.update(ROUTEWATCH_MONITOR_LISTEN=address, ROUTEWATCH_SHADOW_MODEL="lexical")

        def start_monitor() -> Program:
            return bench.launch([args.routewatch, "serve"], address)

        upstream, monitor = bench.start_upstream(), start_monitor()
        monitor_peak = 0.0
        proxy, memory = bench.start_proxy(f"proxy --capture --admin {admin}"), list[float]()
        command = bench.loader("flood", args.minutes * 60, CONNECTIONS, proxy.address)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as flood:
            while flood.poll() is None:
                time.sleep(5)
                memory.append(proxy.mib("VmRSS"))
                monitor_peak = max(monitor_peak, monitor.mib("VmHWM"))
                upstream = upstream if len(memory) % 9 else restarted(upstream, bench.start_upstream)
                monitor = monitor if len(memory) % 14 else restarted(monitor, start_monitor)
            calls = json.loads(flood.communicate()[0])
        peak, own_count = proxy.mib("VmHWM"), total(admin, "proxy_events_dropped_total")
        proxy.stop()
        while any(Path(folder, "home/spool").glob("*.jsonl")):
            time.sleep(1)
        # The monitor then closes the callers whose ends were dropped.
        while total(address, "connected_servers"):
            time.sleep(1)
        monitor_peak = max(monitor_peak, monitor.mib("VmHWM"))
        recorded, dropped = total(address, "tool_calls_total"), total(address, "events_dropped_total")
    third = len(memory) // 3
    early, late = statistics.median(memory[third:-third]), statistics.median(memory[-third:])
    print(f"{calls['made']:,} calls, of which {calls['made'] - calls['answered']:,} got a 502.")
    print(f"{recorded:,} were recorded. {dropped:,} events were dropped; the proxy had counted {own_count:,}.")
    print(f"Memory: {early:.1f} MiB in the second third, {late:.1f} MiB in the last, {peak:.1f} MiB at most.")
    print(f"The monitor took {monitor_peak:.0f} MiB at most.")
    if not calls["made"] - dropped <= recorded <= calls["made"]:
        sys.exit("some calls were neither recorded nor counted as dropped, or were recorded twice")
    if late > GROWTH * early:
        sys.exit("the memory has grown")


if __name__ == "__main__":
    main()
