"""Random programs in the whole language, each written twice: as a kernel, and as plain Python on NumPy."""
