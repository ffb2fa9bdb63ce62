"""Training runs: settings and recipes, run folders, and the loop that watches and saves a run."""
