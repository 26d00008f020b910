"""Finding examples that are nearly the same, so that a split can keep them on one side."""
