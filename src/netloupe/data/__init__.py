"""Users' files: finding them, reading them, and turning each kind of data into tensors."""
