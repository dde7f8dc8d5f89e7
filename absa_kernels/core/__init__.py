"""What every op shares: autograd, tracing, the choice of back end, and the probe."""
