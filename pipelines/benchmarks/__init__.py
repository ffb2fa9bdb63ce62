"""Timing fnnet beside its peers, and layer by layer."""
