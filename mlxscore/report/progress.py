"""Progress on standard error: a bar in a terminal, a line now and then in a log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

log = logging.getLogger(__name__)

LOG_SECONDS = 30


@contextmanager
def progress_bar(
    name: str, total: int, unit: str, shown: bool = True
) -> Iterator[Callable[[int], None]]:
    """Gives the function to call with each amount of work done."""
    console = Console(stderr=True)
    start = logged = time.monotonic()
    done = 0

    def status() -> str:
        elapsed = time.monotonic() - start
        if not done:
            return f"0 of {total:,} {unit}"
        rate = done / elapsed
        pace = f"{rate:,.0f} {unit}/s" if rate >= 10 else f"{rate:.2f} {unit}/s"
        if done >= total:
            return f"{total:,} {unit} in {timedelta(seconds=round(elapsed))}, {pace}"
        return f"{done / total:.0%}, {pace}, {timedelta(seconds=round((total - done) / rate))} left"

    def advance(work: int) -> None:
        nonlocal done, logged
        done += work
        bar.update(task, completed=done, status=status())
        if shown and bar.disable and (done >= total or time.monotonic() - logged >= LOG_SECONDS):
            log.info("%s: %s", name, status())
            logged = time.monotonic()

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(None),
        TextColumn("{task.fields[status]}"),
    )
    hidden = not (shown and console.is_terminal)
    with Progress(*columns, console=console, refresh_per_second=2, disable=hidden) as bar:
        task = bar.add_task(name, total=total, status=status())
        yield advance
