"""The generated classes, drawn in the square -1..1 with x to the right and y down.

A figure is a list of (tone, polygon), painted in order: 1 is the body's tone and 0 the contrasting one.
None is left-right symmetric, so a mirrored pose can be told from a plain one.
"""

import numpy as np


def _polygon(*xy: float) -> np.ndarray:
    """A closed outline with points along its sides, so that a deformation bends them."""
    corners = np.reshape(xy, (-1, 2))
    return np.linspace(corners, np.roll(corners, -1, axis=0), 6, endpoint=False, axis=1).reshape(-1, 2)


def _ellipse(x: float, y: float, half_width: float, half_height: float) -> np.ndarray:
    turn = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    return np.stack([x + half_width * np.cos(turn), y + half_height * np.sin(turn)], axis=1)


# fmt: off
FIGURES = {
    "cat": [
        (1, _ellipse(0, .18, .66, .54)),
        (1, _polygon(-.64, .05, -.62, -.72, -.12, -.3)),
        (1, _polygon(.64, .1, .78, -.52, .14, -.32)),
        (0, _ellipse(-.32, .06, .14, .09)), (0, _ellipse(.2, .06, .14, .09)),
        (0, _polygon(-.2, .34, .06, .34, -.07, .5)),
    ],
    "rabbit": [
        (1, _ellipse(0, .36, .46, .42)),
        (1, _ellipse(-.22, -.36, .14, .44)),
        (1, _polygon(.06, .05, .24, -.45, .66, -.7, .58, -.3, .3, .12)),
        (0, _ellipse(-.22, .28, .08, .1)), (0, _ellipse(.14, .28, .08, .1)),
    ],
    "duck": [
        (1, _ellipse(.1, .36, .6, .32)),
        (1, _ellipse(-.32, -.46, .24, .22)),
        (1, _polygon(-.4, -.35, -.14, -.4, -.1, .2, -.44, .3)),
        (1, _polygon(-.5, -.54, -.84, -.38, -.48, -.34)),
        (1, _polygon(.4, .15, .82, -.06, .66, .44)),
        (0, _polygon(-.1, .3, .44, .26, .14, .48)),
    ],
    "horse": [
        (1, _ellipse(.14, -.04, .54, .25)),
        (1, _polygon(-.36, .06, -.5, -.36, -.74, -.24, -.82, -.38, -.48, -.72, -.1, -.22)),
        (1, _polygon(-.34, 0, -.1, .1, -.24, .74, -.38, .74)),
        (1, _polygon(.34, .1, .64, -.02, .62, .74, .48, .74)),
        (1, _polygon(.58, -.2, .78, -.16, .86, .3, .74, .24)),
    ],
    "car": [
        (1, _polygon(-.84, .28, -.82, 0, -.42, -.08, -.16, -.42, .52, -.42, .8, -.06, .84, .28)),
        (0, _polygon(-.26, -.08, -.1, -.3, .44, -.3, .6, -.08)),
        (1, _ellipse(-.46, .3, .22, .22)), (1, _ellipse(.48, .3, .22, .22)),
        (0, _ellipse(-.46, .3, .1, .1)), (0, _ellipse(.48, .3, .1, .1)),
    ],
    "mug": [
        (1, _ellipse(.4, 0, .38, .4)), (0, _ellipse(.42, 0, .21, .24)),
        (1, _polygon(-.7, -.56, .32, -.56, .28, .68, -.64, .68)),
        (1, _ellipse(-.19, -.56, .51, .17)), (0, _ellipse(-.19, -.55, .4, .09)),
    ],
    "fish": [
        (1, _ellipse(-.18, 0, .62, .36)),
        (1, _polygon(.3, 0, .82, -.44, .68, 0, .82, .44)),
        (1, _polygon(-.36, -.3, .12, -.66, .14, -.25)),
        (1, _polygon(-.2, .3, .1, .58, .1, .26)),
        (0, _ellipse(-.52, -.08, .08, .08)),
    ],
    "house": [
        (1, _polygon(-.56, .72, -.56, -.06, -.8, -.06, 0, -.74, .8, -.06, .56, -.06, .56, .72)),
        (1, _polygon(.32, -.3, .32, -.72, .52, -.72, .52, -.2)),
        (0, _polygon(-.4, .72, -.4, .14, -.1, .14, -.1, .72)),
        (0, _polygon(.1, .08, .4, .08, .4, .38, .1, .38)),
    ],
}
# fmt: on
