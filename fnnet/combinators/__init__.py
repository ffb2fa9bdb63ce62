"""The ops that are made of ops, one in each file. `fnnet.core.combinator` says what they have in common."""
