"""Rerun the notebooks and hold their numbers against the claims. A notebook needs only `record`."""

from abm_jax.reproduce.metrics import record

__all__ = ["record"]
