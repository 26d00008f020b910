"""The one training loop, what leads up to it, and the run folder that it leaves."""
