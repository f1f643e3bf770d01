"""Runs a command whose only network is loopback: unshare --net ... python isolated.py COMMAND..."""

import fcntl
import socket
import struct
import subprocess
import sys

SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1

assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
with socket.socket() as control:
    fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
sys.exit(subprocess.call(sys.argv[1:]))
