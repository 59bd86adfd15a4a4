"""Generative models of shape, which say which pixels belong to an object."""

from abm_jax.shape.boltzmann import train_machine
from abm_jax.shape.factored import FactoredModel
from abm_jax.shape.factored_training import train_factored
from abm_jax.shape.frames import object_crops, segment_at
from abm_jax.shape.imputation import imputation_scores
from abm_jax.shape.machine import ShapeMachine, Shapes, nearest
from abm_jax.shape.masks import load_mask, load_masks, load_pairs, mask_list
from abm_jax.shape.parts import PartsModel, train_parts
from abm_jax.shape.scores import (
    grabcut,
    mean_mask,
    pixel_accuracies,
    region_scores,
    repeat_groups,
    split_groups,
)
from abm_jax.shape.segmentation import Segmentation

__all__ = [
    "FactoredModel",
    "PartsModel",
    "Segmentation",
    "ShapeMachine",
    "Shapes",
    "grabcut",
    "imputation_scores",
    "load_mask",
    "load_masks",
    "load_pairs",
    "mask_list",
    "mean_mask",
    "nearest",
    "object_crops",
    "pixel_accuracies",
    "region_scores",
    "repeat_groups",
    "segment_at",
    "split_groups",
    "train_factored",
    "train_machine",
    "train_parts",
]
