"""A backbone that needs no download."""

import timm
import torch
from timm.models import save_for_hf


def tiny_backbone(folder, name="test_resnet", side=32, config=None, **arguments):
    """The folder of an untrained timm model, as the hub would have it."""
    torch.manual_seed(0)
    network = timm.create_model(
        name, pretrained_cfg_overlay={"input_size": (3, side, side)} | (config or {}), **arguments
    )
    save_for_hf(network, folder, model_args=arguments, safe_serialization=True)
    return folder
