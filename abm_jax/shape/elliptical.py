"""Elliptical slice sampling (Murray, Adams and MacKay, 2010), for a standard normal prior."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from abm_jax.shape.noise import branch, normal, uniform

_MAX_PROPOSALS = 32  # a chain that has found nothing by then stays, which keeps the step reversible


def elliptical_slice(
    key: PRNGKeyArray,
    points: Float[Array, "chains factors"],
    project: Callable[[Array], Array],
    log_likelihood: Callable[[Array], Float[Array, " chains"]],
) -> Float[Array, "chains factors"]:
    """One step of each chain for the density N(v; 0, I) · exp(log_likelihood(project(v))).

    `project` must be linear, with the chains on its first axis: it is applied to the ellipse's two axes only.
    """
    axes = normal(branch(key, 0), points.shape)
    uniforms = uniform(branch(key, 1), (_MAX_PROPOSALS + 1, len(points)))
    here, across = project(points), project(axes)

    def turned(first: Array, second: Array, angles: Array) -> Array:
        # Without the barrier, XLA takes the sine anew for every element.
        cos, sin = jax.lax.optimization_barrier((jnp.cos(angles), jnp.sin(angles)))
        return (first.T * cos + second.T * sin).T

    level = log_likelihood(here) + jnp.log(uniforms[-1])

    def shrink(state: Any) -> Any:
        count, angles, low, high, _ = state
        found = log_likelihood(turned(here, across, angles)) >= level
        low, high = jnp.where(angles < 0, angles, low), jnp.where(angles < 0, high, angles)
        return count + 1, jnp.where(found, angles, low + uniforms[count] * (high - low)), low, high, found

    first = 2 * jnp.pi * uniforms[0]
    _, angles, _, _, found = jax.lax.while_loop(
        lambda state: ~state[-1].all() & (state[0] < _MAX_PROPOSALS),
        shrink,
        (jnp.int32(1), first, first - 2 * jnp.pi, first, jnp.zeros(len(points), bool)),
    )
    return turned(points, axes, jnp.where(found, angles, 0))
