"""The typed table that every source is read into."""
