import numpy as np
import pytest
from PIL import Image, ImageDraw

from abm_jax.composition import Script, Shape


@pytest.fixture(scope="session")
def lollipop():
    freedom = {"angles_deg": (-22.5, 0, 22.5), "scales": 1}
    return Script(
        [
            Shape("sweet", "ellipse", start=(20, 0), end=(20, 40), width_px=36, max_shift_px=0, **freedom),
            Shape("stick", "parallel", start=(40, 20), end=(90, 20), width_px=8, parent="sweet", **freedom),
        ]
    )


@pytest.fixture(scope="session")
def draw_lollipop():
    """A lollipop whose sweet is centred at (row, col), and whose stick may be turned or broken off."""

    def draw(row, col, angle_deg=0.0, apart=0, size=(150, 150)):
        picture = Image.new("F", size[::-1])
        pen = ImageDraw.Draw(picture)
        pen.ellipse([col - 20, row - 18, col + 20, row + 18], fill=1.0)
        across, down = 50 * np.sin(np.radians(angle_deg)), 50 * np.cos(np.radians(angle_deg))
        pen.line([col + apart, row + 18, col + apart + across, row + 20 + down], fill=1.0, width=8)
        return np.asarray(picture) + np.random.default_rng(0).normal(0, 0.02, size).astype(np.float32)

    return draw
