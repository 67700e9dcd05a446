"""The `geocnn` command."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from geocnn.cli.arguments import parse
from geocnn.errors import InputError


def main(argv: Sequence[str]) -> int:
    """Run a command. Results go to standard output, and all else to standard error."""
    log = logging.getLogger("geocnn")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        command, given = parse(argv)
        from geocnn.cli import commands

        getattr(commands, command)(**given)
        print(end="", flush=True)  # which, unlike sys.stdout.flush, bears a closed standard output
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        log.error(f"geocnn: error: {' '.join(str(error).splitlines())}")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def run(*words: str) -> NoReturn:
    """Be the whole process: run `words` and the process's own arguments."""
    # Imports and rows make many objects and no cycles. Looking for some takes a quarter of a short command's time.
    gc.set_threshold(1_000_000)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that drafts are cleared away
    code = main([*words, *sys.argv[1:]])
    gc.freeze()  # nor need they be looked through on the way out
    sys.exit(code)
