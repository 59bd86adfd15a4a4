import numpy as np
import pytest
from scipy import ndimage

from abm_jax.evaluation import iou
from abm_jax.parsing.objects import lettering, outlines
from abm_jax.parsing.objects.binarisation import blots

CAPITALS = "ABDEFGHKLMNPRTY"


def tight(mask):
    return mask[ndimage.find_objects(mask.astype(int))[0]]


def overlap(fit, mask):
    drawn = outlines.fill(fit.outline, mask.shape) > 0.5
    return (drawn & mask).sum() / (drawn | mask).sum()


def test_every_boundary_has_25_control_points():
    alphabet = outlines.alphabet()
    counts = {character: len(alphabet.outline(alphabet.characters.index(character))) for character in "CiAB8"}
    assert counts == {"C": 1, "i": 1, "A": 2, "B": 3, "8": 3}
    assert len(set(alphabet.characters)) == 62 and alphabet.boundaries.shape[1:] == (25, 2)


@pytest.mark.parametrize("font", ["DejaVuSans-Bold", "STIXGeneralBol", "DejaVuSansMono-BoldOblique"])
def test_letters_drawn_by_freetype_are_read_even_in_fonts_without_a_template(font):
    masks = [tight(lettering.ink(character, font, 48) > 0.5) for character in CAPITALS]
    fits = [outlines.alphabet().fit(mask) for mask in masks]
    assert sum(fit.character.upper() == truth for fit, truth in zip(fits, CAPITALS, strict=True)) >= 14
    assert np.median([overlap(fit, mask) for fit, mask in zip(fits, masks, strict=True)]) > 0.75


def test_the_control_points_follow_a_bent_letter(monkeypatch):
    straight = np.pad(lettering.ink("H", em_px=60), 12)
    rows, cols = np.indices(straight.shape)
    bent = tight(ndimage.map_coordinates(straight, [rows, cols + 4 * np.sin(rows / 11)], order=1) > 0.5)
    fit = outlines.alphabet().fit(bent)
    monkeypatch.setattr(outlines, "_N_STEPS", 0)
    assert fit.character == "H"
    assert overlap(fit, bent) > max(0.8, overlap(outlines.alphabet().fit(bent), bent) + 0.15)


def test_random_blots_cost_more_than_letters(rng):
    def cost(mask):
        fit = outlines.alphabet().fit(tight(mask))
        return fit.deformation_cost + fit.edge_cost

    labelled = [
        ndimage.label(ndimage.gaussian_filter(rng.normal(size=(36, 30)), 2.5) > 0)[0] for _ in range(10)
    ]
    random = [cost(labels == np.bincount(labels.ravel())[1:].argmax() + 1) for labels in labelled]
    assert max(cost(lettering.ink(character) > 0.5) for character in CAPITALS) < min(random)


@pytest.mark.parametrize("is_dark", [True, False])
def test_binarisation_finds_each_letter_in_either_polarity(is_dark):
    cover = np.pad(lettering.ink("HUT"), 30)
    truth = [
        (r.start, c.start, r.stop, c.stop) for r, c in ndimage.find_objects(ndimage.label(cover > 0.5)[0])
    ]
    photo = 0.5 + (-0.2 if is_dark else 0.2) * cover + np.linspace(0, 0.05, cover.shape[1])
    found = [
        blot.box
        for blot in blots(photo, np.r_[30, 30, np.subtract(cover.shape, 30)])
        if blot.is_dark == is_dark
    ]
    assert len(truth) == 3 and iou(np.array(truth)[:, None], found).max(axis=1).min() > 0.85


def test_an_unknown_font_is_named():
    with pytest.raises(ValueError, match="no font 'Comic'"):
        lettering.ink("A", "Comic")
