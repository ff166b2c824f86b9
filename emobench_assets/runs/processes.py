"""Naming the process that carries out a run, to tell later whether it has died."""

import os
import signal
import socket
from contextlib import suppress

import psutil

DIED = "The run's process has died. Its replies are in the journal."


def this_process() -> str:
    return f"{socket.gethostname()} {os.getpid()} {_started(psutil.Process())}"


def is_dead(process: str, several_machines: bool) -> bool:
    """`process` is what `this_process` gave."""
    host, pid, started = process.rsplit(" ", 2)
    if host != socket.gethostname():
        # With one machine, another's run can only have come with a home that was moved.
        return not several_machines
    try:
        found = psutil.Process(int(pid))
        return found.status() == psutil.STATUS_ZOMBIE or abs(_started(found) - int(started)) > 2
    except psutil.NoSuchProcess:
        return True


def interrupt(process: str) -> None:
    """As Ctrl-C does, if it is alive on this machine."""
    if not is_dead(process, several_machines=False):
        with suppress(OSError):
            os.kill(int(process.rsplit(" ", 2)[1]), signal.SIGINT)


def _started(process: psutil.Process) -> int:
    """Seconds from boot: tells a process from a later one with its id, even if the clock is set."""
    return round(process.create_time() - psutil.boot_time())
