"""The operators, one in each file. `fnnet` exports their constructors."""
