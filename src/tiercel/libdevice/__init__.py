"""The functions of CUDA's device math library, on every target."""
