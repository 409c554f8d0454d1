"""Ready models for images."""

from perturbmap.vision.disparity import stereo
from perturbmap.vision.restoration import denoising, grey_levels
from perturbmap.vision.segment import SEGMENTATION_WEIGHTS, segmentation, segmentation_terms
from perturbmap.vision.strokes import draw_scribbles

__all__ = [
    "SEGMENTATION_WEIGHTS",
    "denoising",
    "draw_scribbles",
    "grey_levels",
    "segmentation",
    "segmentation_terms",
    "stereo",
]
