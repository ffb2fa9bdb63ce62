"""Reading data sets and pictures, in the forms that people bring them."""
