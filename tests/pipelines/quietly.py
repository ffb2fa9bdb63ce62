"""Training as the tests need it."""

import pipelines


def train(**options):
    return pipelines.train(quiet=True, report=False, **options)
