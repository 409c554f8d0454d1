"""Ready models for images."""
