"""Linear algebra on small matrices, each given as a list of rows of IR values."""
