"""The shapes of answer, and the jobs that pair each with a kind of data."""
