"""Detections in COCO's format for results."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from abm_jax.files import write_text
from abm_jax.recognition.annotations import Annotations


class CocoResults:
    """Collects detections under the image and category numbers of an annotation file.

    Without one, the photographs are numbered from 1 in order, and the category is 1.
    """

    def __init__(
        self, photos: Sequence[Path], annotations: str | os.PathLike | None = None, label: str | None = None
    ) -> None:
        self.results: list[dict[str, Any]] = []
        self._image_ids: dict[Path, Any] = {path: number for number, path in enumerate(photos, start=1)}
        self._category_id = 1
        if annotations is not None:
            known = Annotations(annotations)
            number = known.category_ids[known.category(label)]
            self._category_id = 1 if number is None else number
            for path in photos:
                if not (entry := known.find(path)):
                    raise ValueError(f"{annotations} does not mention {path}, so it has no image number")
                self._image_ids[path] = entry.id

    def add(self, photo: Path, found: Sequence[dict[str, Any]]) -> None:
        """Record one photograph's detections, as `to_dict` gives them."""
        for one in found:
            top, left, bottom, right = one["box"]
            self.results.append(
                {
                    "image_id": self._image_ids[photo],
                    "file_name": str(photo),
                    "category_id": self._category_id,
                    "bbox": [round(value, 2) for value in (left, top, right - left, bottom - top)],
                    "score": one["score"],
                }
            )

    def save(self, path: str | os.PathLike) -> None:
        """Write the results as one JSON list."""
        write_text(path, json.dumps(self.results))
