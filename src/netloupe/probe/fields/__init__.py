"""Receptive fields, followed through each operation of a model."""
