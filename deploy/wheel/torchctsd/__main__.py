"""`python -m torchctsd`, for when TorchCTS has overwritten the command."""

from torchctsd import client

client()
