"""Tiercel: a compiler and runtime for the Taichi language."""
