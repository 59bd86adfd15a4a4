"""Progress bars that appear only on a terminal, and only when the work turns out to be long."""

from typing import Any


def progress_bar(total: int, description: str, unit: str, *, shown: bool = True) -> Any:
    """A tqdm bar, to use as a context manager."""
    from tqdm import tqdm

    return tqdm(
        total=total,
        desc=description,
        unit=unit,
        unit_scale=total > 10_000,
        delay=1,
        leave=False,
        disable=None if shown else True,
    )
