"""How the work is shared out: threads, shards of a batch, and the update in blocks. None of it shows in a result."""
