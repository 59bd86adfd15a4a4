"""The objects of a parse: PCA faces, outline letters and active basis templates, with their proposers."""

from abm_jax.parsing.objects.cascade import Window
from abm_jax.parsing.objects.comparison import Comparison, compare
from abm_jax.parsing.objects.faces import FaceModel
from abm_jax.parsing.objects.scenes import planted
from abm_jax.parsing.objects.templates import from_template
from abm_jax.parsing.objects.text import TextModel
from abm_jax.parsing.objects.training import builtin_faces, builtin_text, train_faces, train_text

__all__ = [
    "Comparison",
    "FaceModel",
    "TextModel",
    "Window",
    "builtin_faces",
    "builtin_text",
    "compare",
    "from_template",
    "planted",
    "train_faces",
    "train_text",
]
