"""Making Ctrl-C and SIGTERM end a run, at whatever line they land."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """Make SIGINT and SIGTERM leave the block as KeyboardInterrupt. Call it in the main thread.

    Python raises that exception inside any code at all. A finaliser would print and drop it, and an
    import may pass it on as an ImportError or a RuntimeError.
    """
    asked = False
    usual_hook = sys.unraisablehook

    def interrupt(*_: object) -> None:
        nonlocal asked
        asked = True
        raise KeyboardInterrupt

    def on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        if not isinstance(dropped.exc_value, KeyboardInterrupt):
            usual_hook(dropped)
            return
        # The signal is sent again once the finaliser has returned.
        again = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGTERM))
        stack.callback(again.cancel)
        again.start()

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            # A signal that is ignored stays so. A shell starts its background jobs that way.
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, interrupt))
        stack.callback(setattr, sys, "unraisablehook", usual_hook)
        sys.unraisablehook = on_dropped
        try:
            yield
        except Exception:
            if not asked:
                raise
    if asked:
        raise KeyboardInterrupt
