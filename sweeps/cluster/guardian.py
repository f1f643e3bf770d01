"""Ends an embedded Ray and removes its folder as soon as the driver lets go of a pipe, as it does even when killed.

Ray's own shutdown leaves its agents running for up to a minute. Run as a script: guardian.py FOLDER DRIVER_PID
"""

import os
import shutil
import signal
import sys
from contextlib import suppress


def end_processes(folder: str, driver: int) -> bool:
    """Ray's are those of our session that began after us and work in its folder. Returns whether any was left."""
    import psutil

    began, found = psutil.Process().create_time(), False
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            ours = process.pid != driver and os.getsid(process.pid) == os.getsid(0) and process.create_time() >= began
            if ours and process.cwd().startswith(folder):
                process.kill()
                found = True
    return found


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.read()
    while end_processes(sys.argv[1], int(sys.argv[2])):
        pass
    shutil.rmtree(sys.argv[1], ignore_errors=True)
