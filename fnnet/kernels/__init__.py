"""The fast kernels behind the ops. They work on (H, W, N, C) arrays and check nothing."""
