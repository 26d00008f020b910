"""The command line: it parses, calls the api, and prints."""

import os
from types import FrameType

from netloupe.cli import started as started  # before any slow import


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Within an import, an exception may be swallowed or abort the process, so it exits instead."""
    from traceback import walk_stack

    if any("<frozen importlib" in own.f_code.co_filename for own, _ in walk_stack(frame)):
        os._exit(128 + number)
    raise KeyboardInterrupt


def main() -> None:
    import gc
    import io
    import signal
    import sys

    # Torch alone makes a million objects that stay. Going through them all, again and again and
    # once more at the exit, would be a quarter of a short command.
    gc.set_threshold(200_000)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    from netloupe.cli.commands import app
    from netloupe.cli.output import warn_on_stderr
    from netloupe.errors import ReportedElsewhere, UserError, printable

    warn_on_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the terminal cannot spell
    try:
        app(prog_name="netloupe")
    except (UserError, OSError) as error:
        if not isinstance(error, ReportedElsewhere):
            print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()
