"""What happens around the training loop's steps. Each file has one `Callback`."""
