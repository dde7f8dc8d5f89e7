"""One step of Adam and of a running average of the weights, in one pass over memory."""
