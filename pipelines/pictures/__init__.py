"""The way from a picture to the pixels that a run expects."""
