"""Time the classifier and a trained detector: python tests/benchmarks/recognition.py"""

import statistics
import time

from skimage import data

import abm_jax as abm
from abm_jax.images import resize


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


if __name__ == "__main__":
    train, test = (abm.datasets.load("animal-faces", split=split) for split in ["train", "test"])
    accuracy, seconds = timed(lambda: abm.Classifier().fit(train, train.labels).score(test, test.labels))
    print(f"train and test on the animal faces: {seconds:.0f} s, accuracy {accuracy:.3f}")

    cars = abm.datasets.load("uiuc-cars", split="train")
    boxes = [(0, 0, 40, 100)] * len(cars.select("car"))
    detector, seconds = timed(
        lambda: abm.train_detector(cars.select("car"), boxes, cars.select("background"))
    )
    print(f"train a detector on the UIUC cars: {seconds:.0f} s")
    photo = resize(data.coffee(), (480, 640))
    seconds = statistics.median(timed(lambda: abm.detect(photo, detector))[1] for _ in range(5))
    print(f"search 640×480 with it: {seconds:.2f} s")
