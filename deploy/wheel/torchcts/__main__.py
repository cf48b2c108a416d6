"""`python -m torchcts`. This folder has no __init__.py, which would overwrite TorchCTS's."""

from torchctsd import client

client()
