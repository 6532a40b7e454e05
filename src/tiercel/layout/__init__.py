"""Field trees, as memory and the address arithmetic that reaches their cells."""
