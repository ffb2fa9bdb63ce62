"""The folds: a training step over shards, a run over batches and epochs, and inference."""
