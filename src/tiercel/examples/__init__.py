"""Short programs in Taichi's language. `tiercel example` lists and runs them."""
