"""Encoders, which turn a batch of one modality into a sequence of vectors."""
