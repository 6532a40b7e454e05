"""What users hold: kernels, functions, fields, ndarrays, matrices and structs."""
