import warnings

import numpy as np
import pytest
from PIL import Image, ImageFilter
from skimage import data

from abm_jax import datasets
from abm_jax.images import load_colour, load_image
from abm_jax.shape.masks import load_mask, load_masks, load_pairs, mask_list, resize_labels
from tests.test_fuzzed_files import ROUNDS, refusals, with_odd_bytes

ROWS, COLS = np.mgrid[:48, :64]
DISC = (ROWS - 20) ** 2 + (COLS - 30) ** 2 < 15**2
PARTS = (DISC * (1 + (ROWS > 15) + (ROWS > 25))).astype(np.uint8)
PAINTS = np.array([[0, 0, 0], [0, 0, 128], [0, 200, 0], [255, 0, 0]], np.uint8)


def palette(entries, colours):
    picture = Image.fromarray(entries.astype(np.uint8))
    picture.putpalette(np.ravel(colours).tolist())
    return picture


def grey(values, dtype=np.uint8):
    return Image.fromarray(values.astype(dtype))


SHARP = {
    "ones.png": grey(DISC),
    "white.png": grey(DISC * 255),
    "bits.png": Image.fromarray(DISC),
    "deep.png": grey(DISC * 65535, np.uint16),
    "floats.tif": grey(DISC, np.float32),
    "red.png": grey(DISC[..., None] * [128, 0, 0]),
    "parts.png": grey(PARTS),
    "painted.png": grey(PAINTS[PARTS]),
    "palette.png": palette(PARTS, PAINTS),
    "white-first.png": palette(~DISC, [[255] * 3, [0] * 3]),
    "white.gif": grey(DISC * 255),
    "black-on-clear.png": grey(DISC[..., None] * [0, 0, 0, 255]),
    "cut-out.png": grey(np.dstack([data.astronaut()[:48, :64], DISC * 255])),
    "opaque.png": grey(DISC * 255).convert("RGBA"),
}
BLURRED = {
    "lossy.jpg": grey(DISC * 255),
    "lossy-colour.jpg": grey(DISC * 255).convert("RGB"),
    "smooth.png": grey(DISC * 255).filter(ImageFilter.GaussianBlur(1)),
    "halved.png": grey(DISC * 255)
    .resize((128, 96), Image.Resampling.NEAREST)
    .rotate(0, translate=(1, 0))
    .reduce(2),
}


@pytest.mark.parametrize("name", SHARP)
def test_a_sharp_mask_is_read_exactly(name, tmp_path):
    SHARP[name].save(tmp_path / name)
    assert (load_mask(tmp_path / name) == DISC).all()
    assert (load_mask(SHARP[name]) == DISC).all()


@pytest.mark.parametrize("name", BLURRED)
def test_a_blurred_mask_is_cut_at_half(name, tmp_path):
    BLURRED[name].save(tmp_path / name, quality=40)
    with Image.open(tmp_path / name) as picture:
        pixels = np.asarray(picture)
    for source in (tmp_path / name, pixels, pixels / 255):
        (mask,) = mask_list(source, parts=True)
        assert mask.max() == 1
        assert (mask != DISC).sum() <= (35 if name == "halved.png" else 8)


@pytest.mark.parametrize(
    "saved", [grey(PARTS), grey(PARTS * 80), grey(PAINTS[PARTS]), palette(PARTS, PAINTS)]
)
def test_parts_are_numbered_alike_in_masks_that_lack_some(saved, tmp_path):
    saved.save(tmp_path / "1.png")
    saved.crop((0, 20, 64, 48)).save(tmp_path / "2.png")
    whole, lower = mask_list(tmp_path, parts=True)
    assert (whole == PARTS).all()
    assert (lower == PARTS[20:]).all()


def test_resizing_invents_no_label():
    assert set(np.unique(resize_labels(DISC * 6, (17, 100)))) == {0, 6}
    assert (load_masks([np.kron(PARTS, np.ones((3, 3), int))], size=(48, 64), parts=True) == PARTS).all()


@pytest.fixture
def folders(tmp_path):
    for folder in ("photos", "masks"):
        (tmp_path / folder).mkdir()
    for index, name in enumerate(["a_mask.png", "B.PNG", "c.jpg.png"]):
        grey(np.full((96, 128, 3), [50 * index, 0, 200])).save(tmp_path / "photos" / f"{'abc'[index]}.jpg")
        grey(10 * (index + 1) > ROWS).save(tmp_path / "masks" / name)
    grey(DISC).save(tmp_path / "masks" / "0-unused.png")
    return tmp_path / "photos", tmp_path / "masks"


def test_folders_are_paired_by_name(folders):
    colours, masks = load_pairs(*folders)
    assert [mask[:, 0].sum() for mask in masks] == [20, 40, 60]
    assert np.allclose(
        [colour[0, 0] * 255 for colour in colours], [[0, 0, 200], [50, 0, 200], [100, 0, 200]], atol=2
    )


def test_a_mask_that_is_missing_or_does_not_fit_is_named(folders):
    photos, masks = folders
    grey(DISC.T).save(masks / "B.PNG")
    with pytest.raises(ValueError, match=r"B\.PNG is 64×48.*b\.jpg of 96×128"):
        load_pairs(photos, masks)
    (masks / "B.PNG").write_text("no picture")
    with pytest.raises(ValueError, match=r"B\.PNG is corrupt"):
        load_pairs(photos, masks)
    (masks / "B.PNG").unlink()
    with pytest.raises(ValueError, match=r"b\.jpg has no mask"):
        load_pairs(photos, masks)
    with pytest.raises(ValueError, match="mask 1 is 64×48"):
        load_pairs([ROWS, ROWS], [DISC, DISC.T])
    with pytest.raises(ValueError, match="1 masks for 2 images"):
        load_pairs([ROWS, ROWS], [DISC])


@pytest.mark.parametrize("bad", [np.full((8, 8), np.nan), np.zeros(5), np.zeros((0, 8)), None, []])
def test_what_is_no_mask_is_refused(bad):
    with pytest.raises(ValueError, match="mask"):
        mask_list(bad)


def test_a_data_set_keeps_its_colours_on_request():
    cat = datasets.load("photographs", "chelsea", colour=True)
    assert np.allclose(cat.colours[0], data.chelsea() / 255)
    small = datasets.load("photographs", "chelsea", colour=True, max_side_px=50)
    assert np.allclose(load_image(small.colours[0]), small.images[0], atol=1e-5)
    assert (datasets.load("photographs", "chelsea").colours[0] == load_colour(cat.images[0])).all()


def test_masks_and_colours_follow_a_pasted_photograph():
    red = np.float32(DISC[..., None] * [1, 0, 0])
    discs = datasets.Dataset("discs", (datasets.Sample(load_image(red), mask=DISC, colour=red),))
    scene = datasets.pasted(discs, [np.zeros((9, 9))], size=(100, 120), scale_range=(1.5, 1.5))
    assert scene.masks[0].sum() == pytest.approx(DISC.sum() * 1.5**2, rel=0.03)
    assert (scene.masks[0] == (scene.colours[0][..., 0] > 0.5)).all()


@pytest.mark.parametrize(
    ("mode", "name"),
    [("L", "m.png"), ("P", "M.PNG"), ("RGBA", "m.png"), ("L", "m.JPG"), ("P", "m.gif"), ("1", "m.bmp")],
)
def test_a_damaged_mask_in_a_folder_is_read_or_named(tmp_path, rng, mode, name):
    def read(path):
        for parts in (False, True):
            (labels,) = mask_list(path.parent, parts=parts)
            assert labels.ndim == 2 and labels.dtype == np.uint8 and labels.max() < 32

    grey(255 * DISC).convert(mode).save(path := tmp_path / name)
    np.testing.assert_array_equal(mask_list(tmp_path)[0], DISC)
    whole = path.read_bytes()
    with warnings.catch_warnings(action="ignore"):  # Pillow's, about what it could still read
        assert refusals(path, read, (with_odd_bytes(whole, rng) for _ in range(ROUNDS // 10)))


def test_masks_are_counted_by_their_headers(tmp_path):
    Image.new("1", (4000, 4000)).save(path := tmp_path / "mask.png")
    with pytest.raises(ValueError, match="251 images are past the limit"):
        mask_list([path] * 251)
