"""Keeping a Mac from sleeping through a long run."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def staying_awake() -> Iterator[None]:
    """`-w` ends the hold with this process, even if it is killed. The display may still sleep."""
    if sys.platform == "darwin":
        with subprocess.Popen(["caffeinate", "-i", "-w", str(os.getpid())]) as holder:
            try:
                yield
            finally:
                holder.terminate()
    else:
        yield
