"""The `gensim-clinical` command, which parses arguments and calls the library."""

import atexit
import gc
import os
import sys
import traceback
import warnings
from collections.abc import Sequence

from .commands import parse_arguments
from .parser import PROGRAM


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (by default, `sys.argv[1:]`) and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    # The final garbage collection of the imported libraries takes tenths of a second.
    atexit.register(gc.freeze)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _print_diagnostic("warning", message)
        try:
            args = parse_arguments(argv)
            args.run_command(args)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader closed the pipe, as `| head` does
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        # gensim and NumPy also raise ValueError and OSError for invalid input.
        except (ValueError, OSError, MemoryError, KeyboardInterrupt) as error:
            if "--traceback" in argv:  # not read from `args`, because parsing may have failed
                traceback.print_exc()
            else:
                _print_diagnostic("error", _describe_error(error))
            return 130 if isinstance(error, KeyboardInterrupt) else 2
    return 0


def _describe_error(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    return str(error) or ("out of memory" if isinstance(error, MemoryError) else repr(error))


def _print_diagnostic(level: str, message: object) -> None:
    """Print `message` to standard error as a single line."""
    print(f"{PROGRAM}: {level}:", *str(message).split(), file=sys.stderr)
