"""Measurements of recurrent networks."""
