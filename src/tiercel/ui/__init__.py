"""Windows: `ti.GUI`, and `ti.ui`."""
