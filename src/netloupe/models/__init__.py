"""Every network that netloupe trains. A network takes plain arguments and knows only tensors."""
