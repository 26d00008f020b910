"""Searches and samplers that turn a network's scores into a sequence."""
