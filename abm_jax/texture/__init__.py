"""Texture: pyramids, synthesis, FRAME and textons.

Each name is imported on first use, so that synthesis does not wait for scikit-learn.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "banks": ["filter_bank", "filter_responses"],
        "classifier": ["TextureClassifier"],
        "distances": ["ChiSquareNeighbours", "ChiSquareSVM", "chi_square"],
        "frame": ["Frame", "candidate_filters", "learn_frame"],
        "histograms": ["match_histogram"],
        "joint_statistics": ["statistic_groups", "statistics"],
        "joint_synthesis": ["portilla_simoncelli", "statistics_error"],
        "julesz": [
            "Stimulus",
            "first_order",
            "parity_field",
            "pop_out",
            "search_display",
            "second_order",
            "texton_field",
        ],
        "marginal_synthesis": ["heeger_bergen"],
        "merging": ["GaussianClasses", "WordMerger"],
        "pyramids": ["GaussianPyramid", "LaplacianPyramid", "gaussian_pyramid", "laplacian_pyramid"],
        "samples": ["TextureSample"],
        "sketchability": ["Sketchability", "sketch_or_texture"],
        "steerable": ["SteerablePyramid", "steerable_pyramid"],
        "words": ["BagOfWords"],
    },
)
