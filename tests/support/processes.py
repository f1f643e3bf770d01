"""The command as a process of its own."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "SWEEPS_TEST_MARK"
CHECKOUT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


class Process:
    """Everything that it starts inherits a mark, by which it is found even when orphaned."""

    def __init__(self, command, environment, log, cwd=None):
        self.mark, self.log = uuid.uuid4().hex, log
        with open(log, "w") as output:
            self.popen = subprocess.Popen(
                list(map(str, command)),
                env=environment | {MARK: self.mark},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self.log.read_text()

    def wait(self):
        return self.popen.wait(180)

    def finish(self):
        assert self.wait() == 0, self.output
        return self.output

    def until(self, condition):
        """Waits for the condition, while the process lives."""
        result = wait_until(lambda: condition() or self.popen.poll() is not None)
        assert self.popen.poll() is None, self.output
        return result

    def descendants(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                # Ray's workers overwrite their environment with a title, but stay in the session.
                ours = os.getsid(process.pid) == self.popen.pid or process.environ().get(MARK) == self.mark
                if ours and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def kill(self):
        for process in self.descendants():
            with suppress(psutil.Error):
                process.kill()
        self.popen.wait()


def sweeps_command(*arguments):
    return [sys.executable, "-m", "sweeps", *arguments]
