"""Files to tensors: readers, splits, fitted preprocessing and augmentation."""
