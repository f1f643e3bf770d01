"""One process at a time in a folder. A lock ends with its holder, however that dies."""

import hashlib
import os
import random
import socket
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock
import psutil

from ..errors import SweepsError
from .folder import Folder

LEASE_SECONDS = 60.0


class Busy(Exception):
    """Another living process holds the lock."""


def locked(folder: Folder, wait_seconds: float) -> AbstractContextManager[None]:
    return _file_lock(folder, wait_seconds) if folder.is_local else _lease(folder / ".lock", wait_seconds)


def is_locked(folder: Folder) -> bool:
    if folder.is_local:
        try:
            with _file_lock(folder, 0):
                return False
        except Busy:
            return True
        except SweepsError:  # a folder that we may only read
            return False
    claims = (folder / ".lock").entries()
    return any(time.time() - c.mtime.timestamp() < LEASE_SECONDS and not _is_known_dead(c.base_name) for c in claims)


@contextmanager
def _file_lock(folder: Folder, wait_seconds: float) -> Iterator[None]:
    lock = filelock.FileLock(f"{folder.path}/.lock")
    with folder.explaining("lock"):
        try:
            lock.acquire(timeout=wait_seconds)
        except filelock.Timeout:
            raise Busy from None
    try:
        yield
    finally:
        lock.release()


def _process_space() -> str:
    """The same for exactly those processes that can see each other's ids."""
    if sys.platform == "linux":
        space = Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
    else:
        space = f"{socket.gethostname()} {psutil.boot_time()}"
    return hashlib.sha256(space.encode()).hexdigest()[:16]


def _is_known_dead(claim: str) -> bool:
    space, pid, _ = claim.split("-")
    try:
        return space == _process_space() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _claim(claims: Folder, own: str) -> bool:
    """Object stores cannot create-if-absent, but a listing shows every finished write. So of two claimants, at
    least one sees the other and withdraws."""
    claims.write(own, b"claimed")
    written = {entry.base_name: entry.mtime for entry in claims.entries()}
    now = written.pop(own)  # the store's clock, so that the machines' need not agree
    living = False
    for other, renewed in written.items():
        if (now - renewed).total_seconds() > LEASE_SECONDS or _is_known_dead(other):
            claims.delete(other)
        else:
            living = True
    if living:
        claims.delete(own)
    return not living


@contextmanager
def _lease(claims: Folder, wait_seconds: float) -> Iterator[None]:
    own, deadline = f"{_process_space()}-{os.getpid()}-{uuid.uuid4().hex}", time.monotonic() + wait_seconds
    while not _claim(claims, own):
        if time.monotonic() > deadline:
            raise Busy
        time.sleep(random.uniform(0.05, 0.5))
    released = threading.Event()

    def renew() -> None:
        while not released.wait(LEASE_SECONDS / 6):
            with suppress(SweepsError):  # the next try may get through
                claims.write(own, b"claimed")

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        with suppress(SweepsError):  # it expires anyway
            claims.delete(own)
