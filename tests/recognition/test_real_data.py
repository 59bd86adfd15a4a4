"""Small guards of the benchmarks in notebooks/extensions, which are too long to run every time."""

import numpy as np
import pytest
from sklearn.svm import LinearSVC

import abm_jax as abm
from abm_jax.evaluation import detection_curve
from abm_jax.recognition.peers import hog_blocks

pytestmark = pytest.mark.real_data


def test_five_animal_faces_a_class_beat_hog():
    train = abm.datasets.load("animal-faces", split="train", limit=5)
    test = abm.datasets.load("animal-faces", split="test", limit=15)
    train_hog, test_hog = (
        [hog_blocks(crop).ravel() for crop in part.stack((96, 96))] for part in (train, test)
    )
    hog = LinearSVC(C=0.1).fit(train_hog, train.labels).score(test_hog, test.labels)
    assert abm.Classifier().fit(train, train.labels).score(test, test.labels) >= hog + 0.08


def test_a_hundred_cars_find_others_at_any_scale():
    train = abm.datasets.load("uiuc-cars", split="train", limit=100)
    test = abm.datasets.load("uiuc-cars", split="test-scale", limit=25)
    detector = abm.train_detector(train.select("car"), [(0, 0, 40, 100)] * 100, train.select("background"))
    found = [abm.detect(scene, detector, threshold=-np.inf) for scene in test]
    assert detection_curve(found, test.boxes, rule="uiuc").recall_at_equal_error >= 0.8  # measured: 22 of 25
