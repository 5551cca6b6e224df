"""A line that says what long work is doing."""

import sys


def show(before: str, status: str) -> None:
    """Replaces `before`, where a line can be written over. A log gets a line for each new step."""
    if sys.stderr is None:
        return
    if "ipykernel" in sys.modules or sys.stderr.isatty():
        print(f"\r{status:<{len(before)}}", end="" if status else "\r", file=sys.stderr, flush=True)
    elif status and status.rpartition(" (")[0] != before.rpartition(" (")[0]:
        print(status, file=sys.stderr, flush=True)
