import struct
import zlib

import jax.numpy as jnp
import numpy as np
import pytest
import tifffile
from PIL import Image

from abm_jax.image_files import image_paths
from abm_jax.images import fit, image_list, load_image, load_images, resize

ROWS, COLS = np.mgrid[:150, :40]
GREY = (120 + 60 * np.sin(ROWS / 9) + 1.5 * COLS).astype(np.uint8)
TRUTH = GREY / 255
COLOUR = np.stack([GREY, GREY[::-1], GREY[:, ::-1]], axis=-1)
LUMA = np.array([0.299, 0.587, 0.114])


def png(rows, cols, depth, colour_type, data):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", cols, rows, depth, colour_type, 0, 0, 0)]
    chunks += [b"IDAT" + zlib.compress(data), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    "mode, name",
    [("L", f"é图.{suffix}") for suffix in ["JPG", "png", "tif", "bmp", "gif", "webp", "pgm"]]
    + [("RGB", "a.ppm"), ("RGBA", "a.png"), ("LA", "a.png"), ("P", "a.png")]
    + [("CMYK", "a.jpg"), ("CMYK", "a.tif")],
)
def test_formats_and_modes_agree(tmp_path, mode, name):
    Image.fromarray(GREY).convert(mode).save(tmp_path / name, **{} if "tif" in name else {"quality": 100})
    image = load_image(tmp_path / name)
    assert image.dtype == np.float32
    np.testing.assert_allclose(image, TRUTH, atol=0.012 if name[-3:] in ("JPG", "jpg", "ebp") else 1e-6)


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
@pytest.mark.parametrize("gain", [1, 257])
def test_sixteen_bit_grey(tmp_path, suffix, gain):
    Image.fromarray(GREY.astype(np.uint16) * gain).save(tmp_path / f"a.{suffix}")
    np.testing.assert_allclose(load_image(tmp_path / f"a.{suffix}"), TRUTH * gain / 257, rtol=1e-6)


def test_sixteen_bit_colour_keeps_its_low_bits(tmp_path):
    deep = COLOUR.astype(np.uint16) * 5
    lines = b"".join(b"\0" + row.astype(">u2").tobytes() for row in deep)
    (tmp_path / "a.png").write_bytes(png(*GREY.shape, 16, 2, lines))
    tifffile.imwrite(tmp_path / "b.tif", deep)
    tifffile.imwrite(tmp_path / "c.tif", deep, compression="zlib", byteorder=">")
    for image in load_images(tmp_path):
        np.testing.assert_allclose(image, deep @ LUMA / 65535, rtol=1e-5)


def test_float_tiff(tmp_path):
    Image.fromarray(TRUTH.astype(np.float32)).save(tmp_path / "a.tif")
    np.testing.assert_allclose(load_image(tmp_path / "a.tif"), TRUTH, rtol=1e-6)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation, stored", [(6, np.rot90(GREY)), (3, GREY[::-1, ::-1]), (5, GREY.T)])
def test_exif_orientation(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(stored).save(tmp_path / f"a.{suffix}", exif=exif)
    np.testing.assert_allclose(load_image(tmp_path / f"a.{suffix}"), TRUTH, atol=0.05)
    with (tmp_path / f"a.{suffix}").open("rb") as file, Image.open(file) as picture:
        np.testing.assert_allclose(load_image(picture), TRUTH, atol=0.05)


def test_transparency_lies_on_white(tmp_path):
    ink = np.dstack([np.zeros_like(COLOUR), 255 - GREY])
    Image.fromarray(ink).save(tmp_path / "ink.png")
    for source in (tmp_path / "ink.png", ink, ink / 255, ink[..., 2:]):
        np.testing.assert_allclose(load_image(source), TRUTH, atol=1e-6)
    np.testing.assert_allclose(load_image(ink.astype(float)), GREY, atol=1e-4)
    Image.fromarray(GREY).convert("P").save(tmp_path / "palette.png", transparency=120)
    np.testing.assert_allclose(load_image(tmp_path / "palette.png"), np.where(GREY == 120, 1, TRUTH), 1e-6)


def test_colour_array_equals_its_file(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.png")
    np.testing.assert_array_equal(load_image(tmp_path / "a.png"), load_image(COLOUR))
    np.testing.assert_allclose(load_image(COLOUR), COLOUR @ LUMA / 255, atol=1e-6)


def test_every_real_dtype():
    signed = (GREY.astype(int) - 128).astype(np.int8)
    for source in (GREY.tolist(), GREY.astype(np.int32), signed, TRUTH, TRUTH.astype(">f4"), jnp.array(GREY)):
        np.testing.assert_allclose(load_image(source), TRUTH, atol=1e-6)
    for source in (TRUTH.astype(np.float16), jnp.array(TRUTH, jnp.bfloat16)):
        np.testing.assert_allclose(load_image(source), TRUTH, atol=4e-3)
    np.testing.assert_array_equal(load_image(GREY > 150), GREY > 150)


@pytest.mark.parametrize("source", [TRUTH + 1e9, TRUTH * 1e-60, TRUTH * 1e60, GREY.astype(int) + 2**40])
def test_extreme_values_keep_their_picture(source):
    np.testing.assert_allclose(load_image(source), (TRUTH - TRUTH.min()) / np.ptp(TRUTH), atol=1e-5)


def test_float32_is_not_copied():
    stack = np.ones((3, 8, 9), np.float32)
    assert load_images(stack) is stack
    assert np.shares_memory(load_image(stack[0]), stack)


@pytest.mark.parametrize(
    "source, cause",
    [
        (np.full((5, 5), np.nan, np.float32), "NaN"),
        (np.full((2, 5, 5), np.inf, np.float32), "infinite"),
        (np.ones((5, 5), complex), "complex"),
        (np.ones(5), "shape"),
        (np.ones((0, 5)), "shape"),
        ([], "no images"),
        (np.broadcast_to(np.uint8(0), (20000, 20000)), "megapixels"),
    ],
)
def test_bad_arrays(source, cause):
    with pytest.raises(ValueError, match=cause):
        load_images(source)


def test_bad_files_are_named(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "whole.jpg")
    cases = {
        "cut.jpg": ((tmp_path / "whole.jpg").read_bytes()[:-300], "truncated"),
        "empty.png": (b"", "corrupt"),
        "vast.png": (png(30000, 30000, 8, 0, b""), "175 megapixels"),
    }
    for name, (content, cause) in cases.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match=f"{name}.*{cause}"):
            load_image(tmp_path / name)
    with pytest.raises(FileNotFoundError, match="absent"):
        load_image(tmp_path / "absent.png")


def test_paths(tmp_path, monkeypatch):
    folder = tmp_path / "deer [2020]"
    (folder / "sub.png").mkdir(parents=True)
    names = ["a[1].png", "b2.JPG", "B10.jpg", "é.png"]
    for name in [*names, ".DS_Store", "._b2.jpg", "Thumbs.db", "notes.txt"]:
        (folder / name).touch()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(folder)
    for source in (folder, folder / "*", "~/deer [2020]", "*", tmp_path / "**" / "*"):
        assert [path.name for path in image_paths(source)] == names
    assert [path.name for path in image_paths([folder / "*.jpg", "a[1].png"])] == [*names[1:3], names[0]]
    with pytest.raises(ValueError, match=r"no images.*sub-folders"):
        image_paths(tmp_path)
    with pytest.raises(ValueError, match="no image matches"):
        image_paths("*.gif")
    with pytest.raises(FileNotFoundError):
        image_paths("absent")


def test_collections(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    mixed = [tmp_path, GREY[:20], Image.fromarray(COLOUR), np.stack([COLOUR] * 2)]
    assert [len(image) for image in image_list(mixed)] == [150, 20, 150, 150, 150]
    assert load_images(mixed).shape == (5, 150, 40)
    assert load_images(COLOUR).shape == (1, 150, 40)
    stretched = load_images(np.array([str(tmp_path)]), size=(30, 30), keep_aspect=False)
    np.testing.assert_array_equal(stretched[0], resize(GREY, (30, 30)))
    with pytest.raises(ValueError, match="two positive integers"):
        load_images(mixed, size=(0, 5))


def test_resize_does_not_alias():
    np.testing.assert_allclose(resize(COLS % 2 == 0, (50, 13))[:, 2:-2], 0.5, atol=0.02)


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_fit_centres_the_picture_and_adds_no_edges(turn):
    stripes = (0.3 + 0.4 * (ROWS // 4 % 2)).astype(np.float32)
    fitted = turn(fit(turn(stripes), (150, 100)[:: 1 if turn is np.asarray else -1]))
    np.testing.assert_array_equal(fitted[:, 30:70], stripes)
    assert np.ptp(fitted[20:-20, :27]) < 0.01  # no streaks
    np.testing.assert_allclose(fit(np.full((9, 30), 0.7), (20, 20)), 0.7, atol=1e-6)  # no seam
