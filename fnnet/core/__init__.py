"""What every op rests on: the `Op` record, its checks, and the way through a model."""
