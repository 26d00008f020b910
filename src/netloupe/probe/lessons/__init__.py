"""The numbers behind the explorer's lessons."""
