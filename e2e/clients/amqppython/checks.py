"""Runs checks one after another, and reports them.

Every AMQP client's program has this interface. NEAR and FAR are URLs, of different nodes if there are
several. Without names, it runs all of its checks.

    PROGRAM NEAR FAR [CHECK...]
    < start CHECK
    < pass CHECK MILLISECONDS
    < fail CHECK REASON...
"""

import sys
import time
import traceback
from collections.abc import Callable

# A guard against hangs, not a target.
PATIENCE_SECONDS = 80


def same(what: str, got: object, want: object) -> None:
    if got != want:
        raise AssertionError(f"{what}: got {got!r}, want {want!r}")


def refusal(kind: type[Exception], action: Callable[[], object]) -> Exception:
    """Returns what the action raises, which it must."""
    try:
        action()
    except kind as raised:
        return raised
    raise AssertionError(f"there was no {kind.__name__}")


def run(*checks: Callable[[], None]) -> None:
    by_name = {check.__name__.replace("_", "-"): check for check in checks}
    for name in sys.argv[3:] or by_name:
        print("start", name, flush=True)
        start = time.monotonic()
        try:
            by_name[name]()
        except Exception:
            print("fail", name, traceback.format_exc().replace("\n", "|"), flush=True)
        else:
            print("pass", name, round((time.monotonic() - start) * 1000), flush=True)
