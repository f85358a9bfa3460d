"""Several hosts on one Linux machine, for tests and measurements. Needs root, iproute2 and /dev/net/tun.

Each host is a network namespace whose only link leads to a switch in this process. The switch delays and
counts packets itself, because many kernels are built without `tc netem`.
"""

import contextlib
import fcntl
import heapq
import os
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

# From <linux/if_tun.h>.
TUNSETIFF = 0x400454CA
IFF_TUN = 0x0001
IFF_NO_PI = 0x1000

MTU = 60_000  # Large packets keep the switch cheap.
CERTIFICATES = Path(__file__).with_name("certificates.sh")


def available() -> bool:
    """Whether this process may make network namespaces and links."""
    if not (shutil.which("ip") and shutil.which("unshare") and os.access("/dev/net/tun", os.W_OK)):
        return False
    probe = ["unshare", "--net", "--mount", "ip", "tuntap", "add", "mode", "tun"]
    return subprocess.run(probe, capture_output=True).returncode == 0


class Packet(NamedTuple):
    """A packet on its way. Packets sort by the time when they arrive."""

    arrival: float
    receiver: str
    content: bytes


class Network:
    """Named hosts. `delay` (seconds, one way), `bandwidth` (bytes a second) and `cut` can change live."""

    def __init__(self, *hosts: str) -> None:
        self.delay = 0.0
        self.bandwidth = float("inf")
        self.cut: set[str] = set()
        self.received: Counter[str] = Counter()
        self.address = {host: f"10.0.0.{number}" for number, host in enumerate(hosts, 1)}
        self._prefix = f"mcl{uuid.uuid4().hex[:8]}"
        self._links: dict[str, int] = {}
        self._closing = threading.Event()

    def __enter__(self) -> Network:
        with contextlib.ExitStack() as undo:
            for host in self.address:
                self._links[host] = undo.enter_context(self._host(host))
            switch = threading.Thread(target=self._switch, daemon=True)
            switch.start()
            undo.callback(switch.join)
            undo.callback(self._closing.set)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    def start(self, host: str, *command: object, **options: Any) -> subprocess.Popen:
        """Start a command on a host, with this Python's programs on its PATH. It ends with the network."""
        path = f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}"
        inside = ["ip", "netns", "exec", f"{self._prefix}-{host}", "env", path]
        process = subprocess.Popen([*inside, *map(str, command)], text=True, **options)
        self._undo.callback(process.wait)
        self._undo.callback(process.kill)
        return process

    def start_dask(self, tls: Path, scheduler: str, workers: list[str]) -> str:
        """Start a TLS cluster of one-thread workers, with new certificates in `tls`; return its address."""
        subprocess.run([CERTIFICATES, tls], check=True, capture_output=True)
        address = f"tls://{self.address[scheduler]}:8786"
        for host in [scheduler, *workers]:
            role = "scheduler" if host == scheduler else "worker"
            role_options = [] if host == scheduler else [address, "--nthreads=1"]
            self.start(
                host,
                *["dask", role, *role_options, "--protocol=tls", f"--host={self.address[host]}"],
                *[f"--tls-ca-file={tls}/ca.pem", f"--tls-cert={tls}/{role}.pem"],
                *["--no-dashboard", "--dashboard-address=127.0.0.1:0"],
            )
        return address

    def processes(self, host: str) -> list[int]:
        return [int(pid) for pid in _ip(f"netns pids {self._prefix}-{host}").split()]

    @contextlib.contextmanager
    def _host(self, host: str) -> Iterator[int]:
        namespace = f"{self._prefix}-{host}"
        device = self._prefix
        _ip(f"netns add {namespace}")
        try:
            with open("/dev/net/tun", "r+b", buffering=0) as link:
                fcntl.ioctl(link, TUNSETIFF, struct.pack("16sH22x", device.encode(), IFF_TUN | IFF_NO_PI))
                _ip(f"link set {device} netns {namespace}")
                _ip(f"-n {namespace} address add {self.address[host]}/24 dev {device}")
                _ip(f"-n {namespace} link set {device} mtu {MTU} up")
                _ip(f"-n {namespace} link set lo up")
                yield link.fileno()
        finally:
            for pid in self.processes(host):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            _ip(f"netns delete {namespace}")

    def _switch(self) -> None:
        """Until the network closes, take packets from the hosts' links and deliver each when it is due."""
        senders = {link: host for host, link in self._links.items()}
        receivers = {socket.inet_aton(address): host for host, address in self.address.items()}
        busy_until = dict.fromkeys(self.address, 0.0)
        in_flight: list[Packet] = []
        while not self._closing.is_set():
            timeout = max(in_flight[0].arrival - time.monotonic(), 0) if in_flight else 0.1
            readable, _, _ = select.select(senders, [], [], timeout)
            for link in readable:
                content = os.read(link, MTU)
                sender = senders[link]
                receiver = receivers.get(content[16:20])  # The destination field of an IPv4 header.
                if receiver and not self.cut & {sender, receiver}:
                    departure = max(busy_until[sender], time.monotonic())
                    busy_until[sender] = departure + len(content) / self.bandwidth
                    heapq.heappush(in_flight, Packet(busy_until[sender] + self.delay, receiver, content))
            while in_flight and in_flight[0].arrival <= time.monotonic():
                packet = heapq.heappop(in_flight)
                self.received[packet.receiver] += os.write(self._links[packet.receiver], packet.content)


def _ip(arguments: str) -> str:
    return subprocess.run(["ip", *arguments.split()], check=True, stdout=subprocess.PIPE, text=True).stdout
