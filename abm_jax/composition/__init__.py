"""Templates made of templates: parts that move, hierarchies learned by EM, and shape scripts."""

from abm_jax.composition.drawings import learn_drawing
from abm_jax.composition.hierarchy import Hierarchy, learn_hierarchy
from abm_jax.composition.model import Composite
from abm_jax.composition.motifs import MOTIFS, motif, motif_drawing
from abm_jax.composition.parts import Freedom, Part
from abm_jax.composition.results import CompositeDetection, SumMaxMaps
from abm_jax.composition.scene import Scene
from abm_jax.composition.script import Script, Shape, egret_script
from abm_jax.composition.splitting import Cuts, choose_cut, split

__all__ = [
    "MOTIFS",
    "Composite",
    "CompositeDetection",
    "Cuts",
    "Freedom",
    "Hierarchy",
    "Part",
    "Scene",
    "Script",
    "Shape",
    "SumMaxMaps",
    "choose_cut",
    "egret_script",
    "learn_drawing",
    "learn_hierarchy",
    "motif",
    "motif_drawing",
    "split",
]
