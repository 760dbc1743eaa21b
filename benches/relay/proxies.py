"""Starts, loads and watches the programs of the HTTP benchmarks. Linux only."""

import json
import os
import resource
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ratios import Figures, cores, pinned

NGINX = """daemon off; master_process off; pid {port}.pid; error_log stderr; events {{ worker_connections 8192; }}
http {{ access_log off; upstream mcp {{ server {upstream}; keepalive 64; keepalive_requests 1000000; }}
  server {{ listen {listen}; keepalive_requests 1000000; location / {{ proxy_pass http://mcp; proxy_http_version 1.1;
    proxy_set_header Connection ""; proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k; }} }} }}"""


@dataclass(frozen=True)
class Load:
    calls_each: int
    reply_bytes: int
    connections: int
    # "session", "token" for callers without a session, or "events" for replies as event streams.
    style: str = "session"

    def calls(self) -> int:
        return (self.calls_each + self.calls_each // 10) * self.connections


@dataclass
class Program:
    process: "subprocess.Popen[bytes]"
    address: str

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def mib(self, kind: str) -> float:
        """`VmRSS` is its memory now, and `VmHWM` its peak."""
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split(f"{kind}:")[1].split()[0]) / 1024

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()


def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


class Bench:
    """A proxy has one core, with its observer. The callers and the upstream share that, unless they are kept `apart`.

    On one core a round trip is the work that is done. Apart, most of it is the waking of an idle core, which varies.
    """

    def __init__(self, routewatch: str, folder: str, running: ExitStack, apart: bool = False) -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        os.environ.update(ROUTEWATCH_HOME=f"{folder}/home", ROUTEWATCH_MONITOR_AUTOSTART="false")
        self.routewatch, self.folder, self.running = routewatch, folder, running
        self.measured_cores, others = cores()
        self.load_cores = others if apart else self.measured_cores
        self.program, self.upstream = f"{folder}/httpbench", free_address()
        source = Path(__file__).with_name("httpbench.rs")
        subprocess.run(["rustc", "-O", "--edition", "2021", str(source), "-o", self.program], check=True)

    def launch(self, command: list[str], address: str) -> Program:
        process = self.running.enter_context(subprocess.Popen(command))
        self.running.callback(process.terminate)
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", int(address.split(":")[1]))) == 0:
                    return Program(process, address)
            time.sleep(0.02)
        sys.exit(f"{command} did not start")

    def loader(self, *arguments: object) -> list[str]:
        return pinned(self.load_cores, [self.program, *map(str, arguments)])

    def start_upstream(self) -> Program:
        return self.launch(self.loader("server", self.upstream), self.upstream)

    def start_proxy(self, name: str, other_build: str | None = None) -> Program:
        """The name is routewatch's arguments, or begins with "nginx". Another build has a home of its own."""
        listen = free_address()
        own_home = ["env", f"ROUTEWATCH_HOME={self.folder}/{listen.split(':')[1]}"]
        if name.startswith("nginx"):
            settings = NGINX.format(upstream=self.upstream, listen=listen, port=listen.split(":")[1])
            Path(self.folder, "nginx.conf").write_text(settings)
            command = ["nginx", "-p", self.folder, "-c", "nginx.conf"]
        else:
            addresses = ["--listen", listen, "--upstream", f"http://{self.upstream}/mcp"]
            program = [*own_home, other_build] if other_build else [self.routewatch]
            command = [*program, *name.split(), "--name", "bench", *addresses]
        return self.launch(pinned(self.measured_cores, command), listen)

    def drive(self, load: Load, proxy: Program) -> Figures:
        before = proxy.cpu_seconds()
        command = self.loader("drive", load.calls_each, load.reply_bytes, load.connections, load.style, proxy.address)
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
        # The observer finishes a little later.
        time.sleep(0.12)
        return dict(json.loads(done.stdout), per_cpu_second=load.calls() / (proxy.cpu_seconds() - before))
