"""The `abm` command. Each module here adds its sub-commands with `register`."""

import argparse
import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence

import jax

import abm_jax
from abm_jax.cache import use_compilation_cache
from abm_jax.cli.options import dask_executor, report
from abm_jax.parallel import is_out_of_memory

_MODULES = ["demo", "learn", "train", "detect", "align", "cluster", "texture", "parse", "data", "reproduce"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0, 1 if some inputs failed, or 2 if the command could not do its work."""
    parser = argparse.ArgumentParser(prog="abm", description=abm_jax.__doc__)
    parser.add_argument("--version", action="version", version=f"abm_jax {abm_jax.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in _MODULES:
        importlib.import_module(f"{__name__}.{name}").register(commands)
    args = parser.parse_args(argv)
    if argv is None:  # global settings are ours to change only in our own process
        use_compilation_cache()
        atexit.register(gc.freeze)  # spares a last collection over all of JAX, which takes 0.2 s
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
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        report("there is not enough memory; use fewer or smaller images, or search fewer scales")
        return 2
    except KeyboardInterrupt:
        return 130
