"""The command line: it parses, calls the api, and prints."""

import time

STARTED = time.perf_counter()  # before any other import, as --minutes bounds the whole command


def main() -> None:
    import gc
    import io
    import sys

    # Torch alone makes a million objects that stay. Going through them all, again and again and
    # once more at the exit, would be a quarter of a short command.
    gc.set_threshold(200_000)
    from netloupe.cli.commands import app
    from netloupe.cli.output import printable, warn_on_stderr
    from netloupe.errors import UserError

    warn_on_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the terminal cannot spell
    try:
        app(prog_name="netloupe")
    except (UserError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()
