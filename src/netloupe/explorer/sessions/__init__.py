"""A session is a model with its inputs and examples. It tells the views what it can do."""
