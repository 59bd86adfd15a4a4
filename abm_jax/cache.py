"""JAX's persistent compilation cache, which spares a new process from compiling the same kernels again."""

import os

import platformdirs


def compilation_cache_environment() -> dict[str, str]:
    """Environment variables that turn the cache on when JAX is imported. The user's own values win."""
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": str(platformdirs.user_cache_path("abm_jax") / "xla"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    return {name: os.environ.get(name, value) for name, value in defaults.items()}
