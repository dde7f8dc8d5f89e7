"""Working with the other processes that `torchrun` started."""
