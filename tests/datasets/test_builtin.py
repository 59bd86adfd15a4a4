import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from abm_jax import datasets
from abm_jax.images import load_images


@pytest.mark.parametrize(
    "name, n_classes",
    {"photographs": 16, "lfw": 2, "digits": 10, "shapes": 8, "shape-scenes": 8, "clutter": 1}.items(),
)
def test_built_in_sets_need_no_network(server, name, n_classes):
    data = datasets.load(name, limit=1)
    assert len(data) == len(data.classes) == n_classes
    assert all(image.dtype == np.float32 and 0 <= image.min() < image.max() <= 1 for image in data)
    assert data.credit and data._repr_png_().startswith(b"\x89PNG")
    assert not server.requested


def test_a_seed_fixes_each_image_whatever_else_is_asked_for():
    alone = datasets.shapes("mug", n_per_class=1, seed=3)[0]
    np.testing.assert_array_equal(alone, datasets.shapes(["cat", "mug"], n_per_class=2, seed=3)[2])
    assert abs(alone - datasets.shapes("mug", n_per_class=1, seed=4)[0]).mean() > 0.03
    train, test = (datasets.load("shapes", "mug", split=split, limit=1)[0] for split in ("train", "test"))
    assert abs(train - test).mean() > 0.03


@pytest.mark.parametrize("size", [(150, 201), (161, 180)])
def test_poses_are_true(size):
    upright = datasets.shapes("horse", n_per_class=1, deformation=0).masks[0].astype(float)
    scenes = datasets.shape_scenes(
        "horse", n_per_class=6, size=size, max_angle_deg=60, flip=True, deformation=0
    )
    assert {pose.flipped for [pose] in scenes.poses} == {False, True}
    for [pose], [box], mask in zip(scenes.poses, scenes.boxes, scenes.masks, strict=True):
        turned = ndimage.rotate(upright[:, ::-1] if pose.flipped else upright, pose.angle_deg, order=1)
        offset = (np.array(turned.shape) - 1) / 2 - np.array(pose.center) / pose.scale
        expected = ndimage.affine_transform(turned, np.eye(2) / pose.scale, offset, size, order=1) > 0.5
        assert (expected & mask).sum() / (expected | mask).sum() > 0.92
        np.testing.assert_allclose(ndimage.center_of_mass(mask), ndimage.center_of_mass(expected), atol=0.4)
        np.testing.assert_allclose((box[:2] + box[2:] - 1) / 2, pose.center, atol=0.5)
        assert mask[box[0] : box[2], box[1] : box[3]].sum() == mask.sum()


def test_several_objects_stay_apart():
    scenes = datasets.shape_scenes("house", n_per_class=3, size=(200, 300), n_objects=3)
    assert [ndimage.label(mask)[1] for mask in scenes.masks] == [3, 3, 3]
    assert len(scenes.crops()) == 9
    with pytest.raises(ValueError, match="cannot fit"):
        datasets.shape_scenes(size=(50, 50))
    assert datasets.clutter(2, size=(30, 50)).stack().shape == (2, 30, 50)


def test_shrinking_moves_the_annotations_too():
    whole, half = (datasets.load("shape-scenes", "car", limit=1, max_side_px=side) for side in (None, 100))
    assert half[0].shape == half.masks[0].shape == (80, 100)
    np.testing.assert_allclose(half.boxes[0], whole.boxes[0] / 2, atol=0.5)
    assert half.poses[0][0].scale == whole.poses[0][0].scale / 2
    assert half.masks[0].sum() == pytest.approx(whole.masks[0].sum() / 4, rel=0.1)


def test_a_dataset_is_an_immutable_sequence_of_images():
    data = datasets.shapes(["cat", "car"], n_per_class=3, size_px=32)
    assert load_images(data).shape == (6, 32, 32)
    assert data[data.labels == "car"].ids == data[3:].ids == data.select("car").ids
    assert repr(data) == "Dataset('shapes', 6 images, cat, car)"
    with pytest.raises(ValueError, match="read-only"):
        data[0][0, 0] = 1
    with pytest.raises(ValueError, match="choose among car, cat"):
        data.select("dog")
    with pytest.raises(ValueError, match="no split 'test'"):
        data.select(split="test")


def test_a_folder_works_like_a_name(tmp_path, monkeypatch):
    folder = tmp_path / "lfw"
    for name in ["train/cat/1.png", "train/Dog/1.PNG", "test/cat/deeper/2.png", ".ipynb_checkpoints/x.png"]:
        (folder / name).parent.mkdir(parents=True)
        Image.new("L", (9, 9)).save(folder / name)
    (folder / "train" / "cat" / "notes.txt").touch()
    assert datasets.load(folder, split="train").labels.tolist() == ["cat", "Dog"]
    assert datasets.load(str(folder), "cat").splits.tolist() == ["test", "train"]
    assert datasets.load(folder / "train" / "cat").classes == ["cat"]
    monkeypatch.chdir(tmp_path)
    with pytest.warns(UserWarning, match=r"write '\./lfw'"):
        datasets.load("lfw", limit=1)
    with pytest.raises(ValueError, match=r"neither a folder nor a data set.*animal-faces"):
        datasets.load("animal_faces")
