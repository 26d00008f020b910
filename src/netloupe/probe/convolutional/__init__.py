"""Measurements of convolutional networks."""
