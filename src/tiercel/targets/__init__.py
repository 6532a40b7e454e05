"""Where kernels run. Each target gives a `Device`."""
