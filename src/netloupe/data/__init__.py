"""Finding and reading users' files, and turning each modality into tensors."""
