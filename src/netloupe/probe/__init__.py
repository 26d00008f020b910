"""Measurements of any PyTorch model: a model and an input in, arrays out."""
