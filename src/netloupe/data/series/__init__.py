"""Series of numbers, to forecast or to classify."""
