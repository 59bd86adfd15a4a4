"""Generative models of shape, which say which pixels belong to an object."""

from abm_jax.shape.boltzmann import train_machine
from abm_jax.shape.machine import ShapeMachine

__all__ = [
    "ShapeMachine",
    "train_machine",
]
