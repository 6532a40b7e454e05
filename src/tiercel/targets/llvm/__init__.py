"""IR to LLVM assembly text: the part that the CPU and CUDA targets share."""
