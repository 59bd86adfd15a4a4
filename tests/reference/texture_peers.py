"""Write texture_peers.npz: what pyrtools 1.1.1 and plenoptic 2.1.1 compute. It needs no abm_jax.

python tests/reference/texture_peers.py FOLDER_OF_THE_TEXTURES_SET
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import plenoptic
import pyrtools
import torch
from skimage import data, io


def statistics(image, *design):
    model = plenoptic.models.PortillaSimoncelli(image.shape, *design).to(torch.float64)
    return model(torch.tensor(image / 255)[None, None]).numpy().ravel()


def joined(pyramid):
    return np.concatenate([band.ravel() for band in pyramid.pyr_coeffs.values()])


warnings.simplefilter("ignore")  # pyrtools on odd sizes
found = {}
for rows, cols in [(16, 22), (19, 21)]:
    image = data.gravel()[:rows, :cols] / 255
    found[f"gaussian {rows}x{cols}"] = joined(pyrtools.pyramids.GaussianPyramid(image))
    found[f"laplacian {rows}x{cols}"] = joined(pyrtools.pyramids.LaplacianPyramid(image))
    found[f"real {rows}x{cols}"] = joined(pyrtools.pyramids.SteerablePyramidFreq(image, order=2))
    found[f"complex {rows}x{cols}"] = joined(pyrtools.pyramids.SteerablePyramidFreq(image, is_complex=True))
found["gravel"] = statistics(data.gravel()[:128, :160])
found["gravel 2 3 5"] = statistics(data.gravel()[:28, :36], 2, 3, 5)
for path in sorted(Path(sys.argv[1]).glob("*.pgm")):
    found[path.stem] = statistics(io.imread(path))
single = {name: x.astype(np.complex64 if np.iscomplexobj(x) else np.float32) for name, x in found.items()}
np.savez_compressed(Path(__file__).with_suffix(".npz"), **single)
