"""The command line: it parses, calls the api, and prints."""

import time

STARTED = time.perf_counter()  # before any other import, as --minutes bounds the whole command


def main() -> None:
    import sys

    from netloupe.cli.commands import app
    from netloupe.cli.output import printable, warn_on_stderr
    from netloupe.errors import UserError

    warn_on_stderr()
    try:
        app(prog_name="netloupe")
    except (UserError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
