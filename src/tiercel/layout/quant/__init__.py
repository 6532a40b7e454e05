"""Quantised fields: numbers of a few bits each, packed into the words of an ordinary field."""
