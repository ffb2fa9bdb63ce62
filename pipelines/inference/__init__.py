"""Using a trained model: scoring it, predicting with it, exporting it."""
