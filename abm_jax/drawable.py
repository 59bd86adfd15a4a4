"""The one place where results reach down to the plots, and only when they are drawn."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Drawable:
    """A result that shows itself in a notebook. Its picture is registered with `plot.figure_of`."""

    plots_module = "abm_jax.plot"  # the module that registers it, if `plot` should not import that eagerly

    def figure(self) -> "Figure":
        """The result's picture."""
        from abm_jax.plot import figure_of

        return figure_of(self)

    def _repr_png_(self) -> bytes:
        from abm_jax.plot import png_bytes

        return png_bytes(self.figure())
