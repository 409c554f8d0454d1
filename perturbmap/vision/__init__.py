"""Ready models for images."""

from perturbmap.vision.segment import SEGMENTATION_WEIGHTS, segmentation, segmentation_terms

__all__ = ["SEGMENTATION_WEIGHTS", "segmentation", "segmentation_terms"]
