"""JAX's persistent compilation cache, which spares a new process from compiling the same kernels again."""

import contextlib
import glob
import os
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import platformdirs


def compilation_cache_environment() -> dict[str, str]:
    """Environment variables that turn the cache on when JAX is imported. The user's own values win."""
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": str(platformdirs.user_cache_path("abm_jax") / "xla"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    return {name: os.environ.get(name, value) for name, value in defaults.items()}


def use_compilation_cache() -> None:
    """Turn the cache on in this process, and mend it quietly.

    JAX writes entries in place, so a kill or a full disk leaves one cut short. JAX then compiles again,
    rightly, but warns in every later run. Removing the entry ends that.
    """
    settings, show = compilation_cache_environment(), warnings.showwarning
    os.environ.update(settings)
    if jax := sys.modules.get("jax"):  # it has read the environment already
        for variable, value in settings.items():
            jax.config.update(variable.lower(), float(value) if variable.endswith("SECS") else value)

    def mend_or_show(message: Any, *where: Any) -> None:
        trouble = re.match(r"Error \w+ persistent compilation cache entry for '(.*?)'", str(message))
        if not trouble:
            show(message, *where)
            return
        with contextlib.suppress(OSError):
            for entry in Path(settings["JAX_COMPILATION_CACHE_DIR"]).glob(
                f"{glob.escape(trouble[1])}-*-cache"
            ):
                entry.unlink()

    warnings.showwarning = mend_or_show  # type: ignore[assignment]
