"""The `abm` command. Each module here adds its sub-commands with `register`.

None imports JAX before its command runs, so help and usage errors come at once.
"""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

import abm_jax
from abm_jax.cache import use_compilation_cache
from abm_jax.cli.options import dask_executor, report

_MODULES = ["demo", "learn", "train", "detect", "align", "cluster", "texture", "parse", "data", "reproduce"]
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="abm", description=abm_jax.__doc__)
    parser.add_argument("--version", action="version", version=f"abm_jax {abm_jax.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in _MODULES:
        importlib.import_module(f"{__name__}.{name}").register(commands)
    return parser


def _prepare_process() -> None:
    """Global settings, which are ours to change only in our own process."""
    use_compilation_cache()
    # Imports make many objects and no garbage. Collecting among them, and again at the exit, is slow.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot spell


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0, 1 if some inputs failed, or 2 if the command could not do its work."""
    if argv is None:
        _prepare_process()
    parser, words = _parser(), sys.argv[1:] if argv is None else argv
    if not words:
        parser.print_help(sys.stderr)
        return 2
    # Without the space, argparse would take that number for an option.
    args = parser.parse_args([f" {word}" if word.lower() == "-inf" else word for word in words])
    try:
        if not getattr(args, "scheduler", None):
            return args.run(args)
        with dask_executor(args.scheduler) as args.executor:
            return args.run(args)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError) as error:
        report(error)
        return 2
    except (MemoryError, RuntimeError) as error:
        from abm_jax.parallel import is_out_of_memory

        if not is_out_of_memory(error):
            raise
        report("there is not enough memory; use fewer or smaller images, or search fewer scales")
        return 2
    except KeyboardInterrupt:
        return 130
