"""Training runs: settings and recipes, the parts built from them, and run folders."""
