"""A recipe joins a reader, a modality and a task to a network and its default settings.

Each task has a file of recipes, and `registry.py` lists them. The defaults follow from the size and
shape of the data. Where a function names data sets, it was tuned on their validation splits.
"""
