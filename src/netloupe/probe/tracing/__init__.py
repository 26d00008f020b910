"""Running a model while recording what its modules do."""
