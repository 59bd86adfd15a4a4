"""The curves by which detectors are compared."""

from collections.abc import Mapping

from matplotlib.axes import Axes

from abm_jax.evaluation import DetectionCurve
from abm_jax.plot.figures import figure_of
from abm_jax.plot.layout import Figure, grid

_INCHES = (3.2, 4.2)


def precision_recall(curves: Mapping[str, DetectionCurve], *, ax: Axes | None = None) -> Axes:
    """Recall against 1 − precision for each named curve. They cross the diagonal at equal error."""
    ax = ax or grid(panel_inches=_INCHES)[1][0]
    for name, curve in curves.items():
        ax.plot(1 - curve.precision, curve.recall, label=f"{name}: {curve.recall_at_equal_error:.1%}")
    ax.plot([0, 1], [1, 0], ":", color="0.6")
    ax.set(xlabel="1 − precision", ylabel="recall", xlim=(-0.01, 1), ylim=(0, 1.01))
    ax.legend(title="at equal error", loc="lower right", fontsize=8, title_fontsize=8)
    return ax


def detection_rates(
    curves: Mapping[str, DetectionCurve], *, false_alarms_per_image: float = 0.4, ax: Axes | None = None
) -> Axes:
    """Detection rate against false alarms for each named curve, read off at `false_alarms_per_image`."""
    ax = ax or grid(panel_inches=_INCHES)[1][0]
    for name, curve in curves.items():
        rate = curve.detection_rate(false_alarms_per_image=false_alarms_per_image)
        ax.step(curve.false_alarms_per_image, curve.recall, where="post", label=f"{name}: {rate:.1%}")
    ax.axvline(false_alarms_per_image, linestyle=":", color="0.6")
    ax.set(xlabel="false alarms per image", ylabel="detection rate", ylim=(0, 1.01))
    ax.set_xlim(-0.01, max(1.0, 2 * false_alarms_per_image))
    ax.legend(title=f"at {false_alarms_per_image:g}", loc="best", fontsize=8, title_fontsize=8)
    return ax


@figure_of.register
def _(result: DetectionCurve) -> Figure:
    figure, (left, right) = grid(2, panel_inches=_INCHES)
    precision_recall({"recall": result}, ax=left)
    detection_rates({"rate": result}, ax=right)
    return figure
