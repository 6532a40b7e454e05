"""What the CUDA and WebGPU targets share: a kernel is cut into tasks, whose launches are queued."""
