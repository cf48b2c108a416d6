"""Runs `torchcts` on a pseudo-terminal."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pty
import struct
import termios
from typing import Any

from tests.support.project import Finished, Project


def on_terminal(project: Project, *arguments: Any, typed: str = "", columns: int = 80) -> Finished:
    """`out` is all that reached the screen, escape sequences and standard error included."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    os.write(ours, typed.encode())
    project.environment["TERM"] = "xterm"
    process = project.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = b""
    # Linux says EIO once the other end has closed.
    with contextlib.suppress(OSError):
        while chunk := os.read(ours, 1 << 16):
            screen += chunk
    os.close(ours)
    finished = project.finish(process)
    finished.out = screen.decode().replace("\r\n", "\n")
    return finished
