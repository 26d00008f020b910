"""What happens around the training loop's steps. The base class is `loop.Callback`."""
