"""Factored Shapes and Appearances as pure functions: the softmax layers, their sampler and their M-step.

Part l has the mask F_l v + c_l, with v ~ N(0, I). The background's mask is 0, and a softmax over the masks
gives each cell's label.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from abm_jax.core.elements import AnyArray
from abm_jax.shape.appearance import Appearance, LogHistograms, log_evidence, look_counts, sample_histograms
from abm_jax.shape.elliptical import elliptical_slice
from abm_jax.shape.noise import branch, uniform

Latents = Float[AnyArray, "chains factors"]
PerLabel = Float[Array, "chains labels cells"]

_LARGEST_LOGIT = 30.0  # beyond it nothing changes, but exp would soon overflow


class MaskLayers(NamedTuple):
    """The factor analysis of the parts' masks."""

    means: Float[AnyArray, "parts rows cols"]
    loadings: Float[AnyArray, "factors parts rows cols"]


class Chains(NamedTuple):
    """One chain for each photograph."""

    latents: Latents
    labels: Int[AnyArray, "chains cells"]


def _offsets(layers: MaskLayers, latents: Latents) -> Float[Array, "chains parts cells"]:
    flat = layers.loadings.reshape(len(layers.loadings), -1)
    return jnp.matmul(latents, flat).reshape(len(latents), len(layers.means), -1)


def _masks(layers: MaskLayers, offsets: Array) -> Float[Array, "chains parts cells"]:
    return (offsets + layers.means.reshape(len(layers.means), -1)).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)


def label_logits(layers: MaskLayers, latents: Latents) -> PerLabel:
    """Each label's mask, the background's first."""
    return jnp.pad(_masks(layers, _offsets(layers, latents)), ((0, 0), (1, 0), (0, 0)))


def sample_latents(
    key: PRNGKeyArray, layers: MaskLayers, latents: Latents, evidence: PerLabel, n_steps: int
) -> Latents:
    """Move v by elliptical slice sampling, given each cell's likelihood under each label.

    The labels are summed out. Given them v could hardly move, and given v neither could they.
    """
    background, *parts = jnp.unstack(evidence, axis=1)

    def log_likelihood(offsets: Array) -> Array:
        odds = jnp.unstack(jnp.exp(_masks(layers, offsets)), axis=1)
        weighted = background + sum(odd * part for odd, part in zip(odds, parts, strict=True))
        return jnp.log(weighted / (1 + sum(odds))).sum(axis=-1)

    def step(index: Array, points: Latents) -> Latents:
        return elliptical_slice(
            branch(key, index), jnp.asarray(points), partial(_offsets, layers), log_likelihood
        )

    return jax.lax.fori_loop(0, n_steps, step, latents)


def sweep(
    key: PRNGKeyArray,
    layers: MaskLayers,
    appearance: Appearance,
    cells: Float[Array, "chains cells bins"],
    chains: Chains,
    n_slice_steps: int,
) -> tuple[Chains, PerLabel, LogHistograms]:
    """Block Gibbs: the appearance given the labels, then v and the labels together.

    Also returns the probabilities from which the labels were drawn, and the histograms.
    """
    appearance_key, latent_key, label_key = (branch(key, index) for index in range(3))
    shares = jax.nn.one_hot(chains.labels, len(layers.means) + 1, axis=1)
    drawn = sample_histograms(appearance_key, appearance, look_counts(appearance, cells, shares))
    evidence = jax.vmap(log_evidence, (None, 0, 0))(appearance, cells, drawn)
    latents = sample_latents(
        latent_key, layers, chains.latents, jax.nn.softmax(evidence, axis=1), n_slice_steps
    )
    posterior = jax.nn.softmax(label_logits(layers, latents) + evidence, axis=1)
    return Chains(latents, draw_labels(label_key, posterior)), posterior, drawn


def draw_labels(key: PRNGKeyArray, probabilities: PerLabel) -> Int[Array, "chains cells"]:
    """A label for each cell, from one random number."""
    point = uniform(key, probabilities[:, 0].shape)
    labels = jnp.zeros(point.shape, jnp.int32)
    for share in jnp.unstack(probabilities[:, :-1], axis=1):
        point -= share
        labels += point >= 0
    return labels


def loss(
    layers: MaskLayers, latents: Latents, shares: PerLabel, shrinkage: float, smoothness: float
) -> Float[Array, ""]:
    """What the M-step lowers: minus the labels' log probability, and a prior for small, smooth masks."""
    fit = (shares * jax.nn.log_softmax(label_logits(layers, latents), axis=1)).sum()
    roughness = sum((jnp.diff(maps, axis=axis) ** 2).sum() for maps in layers for axis in (-2, -1))
    size = (layers.loadings**2).sum() + 0.01 * (layers.means**2).sum()
    return (shrinkage * size + smoothness * roughness) / 2 - fit
