"""`python -m tools.models NAME inference|training`: one use of a model, to be recorded."""

from __future__ import annotations

import argparse
import importlib

import torch
from torch.utils._python_dispatch import _disable_current_modes

ARCHITECTURES = ("decoder", "encoder", "resnet", "unet", "vit")
TRAINING_STEPS = 2  # An optimizer's first step differs from the rest.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", choices=ARCHITECTURES)
    parser.add_argument("use", choices=("inference", "training"))
    options = parser.parse_args()
    with _disable_current_modes():  # Making the weights and the data is no part of the model.
        torch.manual_seed(0)
        model = importlib.import_module(f"tools.models.{options.architecture}").Model()
        for weight in model.parameters():  # A norm's ones and zeros would hide a kernel's mistakes.
            weight.data += 0.05 * torch.randn_like(weight)
        batch = model.batch()
    if options.use == "inference":
        with torch.inference_mode():
            model.eval().infer(*batch)
        return
    optimizer = model.optimizer()
    for _ in range(TRAINING_STEPS):
        optimizer.zero_grad()
        model.loss(*batch).backward()
        optimizer.step()


if __name__ == "__main__":
    main()
