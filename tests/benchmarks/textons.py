"""Time bags of words, FRAME and the sketch-or-texture test: python tests/benchmarks/textons.py"""

import time

from skimage import data
from sklearn.model_selection import train_test_split

from abm_jax import datasets, texture
from abm_jax.images import resize

RECIPES = {
    "kth-tips": {"descriptors": ["lm", "patch"], "scales": (1, 0.7, 0.5, 0.35)},
    "scenes": {"descriptors": ["dense-sift", "patch"], "scales": (1, 0.5), "n_levels": 3},
}


def timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def half_split_accuracy(images, options):
    train, test, train_labels, test_labels = train_test_split(
        images.images, images.labels, train_size=0.5, stratify=images.labels, random_state=0
    )
    model = texture.TextureClassifier(texture.BagOfWords(**options)).fit(train, train_labels)
    return model.score(test, test_labels)


if __name__ == "__main__":
    for name, options in RECIPES.items():
        accuracy, seconds = timed(half_split_accuracy, datasets.load(name), options)
        print(f"train and test on halves of {name}: {seconds:.0f} s, accuracy {accuracy:.3f}")

    for call in ["first", "second"]:
        model, seconds = timed(texture.learn_frame, resize(data.brick(), (200, 200)))
        print(f"FRAME with 12 filters, {call} call: {seconds:.1f} s")
        print(f"a sample of 64×64, {call} call: {timed(model.sample)[1]:.1f} s")
        _, seconds = timed(texture.sketch_or_texture, data.camera())
        print(f"sketch or texture at 384×384, {call} call: {seconds:.1f} s")
