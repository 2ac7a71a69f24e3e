"""Images as tensors: their sizes, their fitted preprocessing and their augmentation."""
