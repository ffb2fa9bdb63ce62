"""Checks to run on any op, in pytest or a script. Each raises `AssertionError` with what is wrong."""

from fnnet.testing.gradients import check_gradients
from fnnet.testing.purity import check_purity
from fnnet.testing.same import check_same

__all__ = ["check_gradients", "check_purity", "check_same"]
