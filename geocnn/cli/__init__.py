"""The `geocnn` command."""

import logging
import os
import sys
from collections.abc import Sequence

from geocnn.cli.arguments import parse
from geocnn.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Results go to standard output, and all else to standard error."""
    log = logging.getLogger("geocnn")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        command, given = parse(sys.argv[1:] if argv is None else argv)
        from geocnn.cli import commands

        getattr(commands, command)(**given)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        log.error(f"geocnn: error: {' '.join(str(error).splitlines())}")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
