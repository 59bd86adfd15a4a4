"""The cases of `functions.py` for texture, shape and parsing. A name says so if the steps are cut."""

from functools import partial

import numpy as np

import abm_jax as abm
from abm_jax import datasets
from abm_jax.images import resize, resize_colour

MATERIALS = ["brick", "grass", "gravel"]


def cases(times):
    """For each name, a function that prepares the input and returns the call to time."""

    def enlarged(rows, cols):
        return round(rows * times**0.5), round(cols * times**0.5)

    def grass(side_px):
        return datasets.load("photographs", "grass")[0][:side_px, :side_px]

    def large_grass():
        return resize(grass(512), enlarged(512, 512))

    def coffee():
        return resize_colour(
            datasets.load("photographs", "coffee", colour=True).colours[0], enlarged(321, 481)
        )

    def synthesis(method, **options):
        return partial(method, grass(256), size=enlarged(256, 256), **options)

    def frame_sample():
        frame = abm.texture.learn_frame(grass(256), n_steps=10)
        return partial(frame.sample, enlarged(64, 64))

    def classification():
        photos = datasets.load("photographs", MATERIALS)
        corners = np.random.default_rng(0).integers(512 - 200, size=(20 * times, 2))
        crops = [photo[top : top + 200, left : left + 200] for photo in photos for top, left in corners]
        labels = photos.labels.repeat(len(corners))
        return lambda: abm.texture.TextureClassifier().fit(crops, labels).predict(crops)

    def people(count=40 * times):
        return datasets.walkers(count)

    def silhouettes(count=40 * times):
        return abm.shape.load_masks(people(count), size=(32, 32))

    def machine():
        return abm.shape.train_machine(silhouettes(40), n_updates=(20, 5, 5))

    def segmentation(train, **options):
        model = train(own := people(40), own.masks, **options)
        return partial(model.segment, people(16 * times))

    def proposals(train):
        return partial(train(effort=0.2), coffee())

    return {
        "steerable_pyramid": lambda: partial(abm.texture.steerable_pyramid, large_grass()),
        "statistics": lambda: partial(abm.texture.statistics, large_grass()),
        "heeger_bergen": lambda: synthesis(abm.texture.heeger_bergen),
        "portilla_simoncelli, 50 steps": lambda: synthesis(abm.texture.portilla_simoncelli, n_iterations=50),
        "learn_frame": lambda: partial(abm.texture.learn_frame, grass(256), size=enlarged(64, 64)),
        "Frame.sample": frame_sample,
        "TextureClassifier": classification,
        "sketch_or_texture": lambda: partial(
            abm.texture.sketch_or_texture, coffee(), max_side_px=enlarged(320, 320)[0]
        ),
        "train_machine, 280 updates": lambda: partial(
            abm.shape.train_machine, silhouettes(), n_updates=(160, 50, 70)
        ),
        "ShapeMachine.sample": lambda: partial(machine().sample, 32 * times),
        "imputation_scores": lambda: partial(abm.shape.imputation_scores, machine(), silhouettes(40)[:times]),
        "train_factored": lambda: partial(abm.shape.train_factored, own := people(), own.masks),
        "FactoredModel.segment": lambda: segmentation(abm.shape.train_factored, n_iterations=10),
        "train_parts, 120 updates": lambda: partial(
            abm.shape.train_parts, own := people(), own.masks, n_updates=(60, 20, 40)
        ),
        "PartsModel.segment": lambda: segmentation(abm.shape.train_parts, n_updates=(20, 5, 5)),
        "parse": lambda: partial(abm.parsing.parse, coffee()),
        "train_faces, effort 0.1": lambda: partial(abm.parsing.objects.train_faces, effort=0.1 * times),
        "FaceModel": lambda: proposals(abm.parsing.objects.train_faces),
        "TextModel": lambda: proposals(abm.parsing.objects.train_text),
    }
