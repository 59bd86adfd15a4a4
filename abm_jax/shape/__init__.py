"""Generative models of shape, which say which pixels belong to an object.

Each name is imported on first use, so that a figure does not wait for Optax.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submodules=["gibbs", "peers"],
    submod_attrs={
        "boltzmann": ["train_machine"],
        "factored": ["FactoredModel"],
        "factored_training": ["train_factored"],
        "frames": ["object_crops", "segment_at"],
        "imputation": ["imputation_scores"],
        "machine": ["ShapeMachine", "Shapes", "nearest"],
        "masks": ["load_mask", "load_masks", "load_pairs", "mask_list"],
        "parts": ["PartsModel", "train_parts"],
        "scores": [
            "grabcut",
            "mean_mask",
            "pixel_accuracies",
            "region_scores",
            "repeat_groups",
            "split_groups",
        ],
        "segmentation": ["Segmentation"],
    },
)
