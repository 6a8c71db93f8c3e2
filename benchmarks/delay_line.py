"""Two TAP devices that pass each other's packets on late. Not every kernel has netem.

delay_line.py SECONDS NAME NAME
"""

import fcntl
import os
import select
import struct
import subprocess
import sys
import time
from collections import deque

_TUNSETIFF, _IFF_TAP, _IFF_NO_PI = 0x400454CA, 0x0002, 0x1000
# As much as a network card takes at once, so that this loop needs little of the cores.
_MTU = 65000


def _open(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _IFF_TAP | _IFF_NO_PI))
    subprocess.run(["ip", "link", "set", name, "mtu", str(_MTU)], check=True)
    return device


def main() -> None:
    delay, ends = float(sys.argv[1]), [_open(name) for name in sys.argv[2:]]
    print("ready", flush=True)
    packets: deque[tuple[float, int, bytes]] = deque()
    while True:
        patience = max(packets[0][0] - time.monotonic(), 0) if packets else None
        for end in select.select(ends, [], [], patience)[0]:
            other = ends[1 - ends.index(end)]
            packets.append((time.monotonic() + delay, other, os.read(end, 2 * _MTU)))
        while packets and packets[0][0] <= time.monotonic():
            try:
                os.write(*packets.popleft()[1:])
            except OSError:  # That end is not up yet.
                continue


if __name__ == "__main__":
    main()
