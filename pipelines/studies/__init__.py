"""Studies: fair comparisons between arms that differ in one thing, over several seeds."""
