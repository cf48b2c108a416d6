# The training template: a backend that trains models.
#
# A manifest says what your backend supports. What it claims is tested, and must work. What it does
# not claim is listed as not run. This file is ordinary Python; `torchcts check-manifest` checks it.
import torch

manifest = {
    "manifest_version": 1,
    # "cuda", "mps", your backend's own name, or "auto" to detect it.
    "device_name": "auto",
    # The module whose import registers an out-of-tree backend, such as "torch_npu".
    "backend_import": None,
    "device_count": 1,
    # How deep a run goes, from 1 (primitives) to 8 (stress). --level overrides it.
    "semantic_level": 4,
    # True, False, or a regex that claims only the operators it matches: r"^(?!linalg|fft)".
    "supported_dtypes": {
        torch.float16: True,
        torch.bfloat16: True,
        torch.float32: True,
        torch.float64: True,
        torch.int8: True,
        torch.int16: True,
        torch.int32: True,
        torch.int64: True,
        torch.uint8: True,
        torch.uint16: True,
        torch.uint32: True,
        torch.uint64: True,
        torch.bool: True,
    },
    "capabilities": {
        "inference": True,  # Operators give results. Nothing runs without it.
        "training": True,  # Gradients and optimizers.
        "serialization": True,  # torch.save and torch.load.
        "rng": True,  # Seeded random numbers.
        "device_generator": True,  # A torch.Generator on the device.
        "rng_distributions": True,  # Sampling from named distributions.
        "double_backward": True,  # Gradients of gradients.
        "gradcheck": True,  # Needs float64.
        "gradient_checkpointing": True,  # torch.utils.checkpoint.
        "autocast": True,  # Mixed precision.
        "fused_optimizer": False,  # Optimizers with fused=True.
        "dataloader": True,  # DataLoader feeds the device.
        "module_hooks": True,  # Forward and backward hooks.
        "channels_last": True,  # The NHWC memory format.
        "sparse": False,  # Sparse layouts.
        "nested": False,  # Nested tensors.
        "named_tensor": False,  # Named dimensions.
        "foreach": False,  # Operators on lists of tensors.
        "fp8": False,  # The float8 dtypes.
        "quantized_container_plumbing": False,  # Packed weights survive a copy.
        "native_quantization": False,  # PyTorch's own quantized tensors.
        "custom_quantized_decode": False,  # Needs custom_container_decoders.
        "compile": False,  # torch.compile.
        "pinned_memory": True,  # Page-locked host tensors.
        "streams": False,  # Work on several queues.
        "events": False,  # Ordering and timing between queues.
        "deterministic": False,  # torch.use_deterministic_algorithms.
        "guard_alloc": False,  # An allocator that guards its blocks.
        "device_api": True,  # The torch.<device> module.
        "multi_device": False,  # Two or more devices at once.
        "ieee754": True,  # NaN, Inf and -0.0. Also takes a regex, or a list of them.
    },
    # Operators that you do not claim, such as "linalg.svd" or "aten::add.out".
    "skip_ops": [],
    # Samples for each case, with ordinary inputs and with NaN and Inf. 0 means all of them.
    "max_samples": 0,
    "max_samples_ieee754": 0,
    # Fixes every generated input, so that a run repeats.
    "ieee754_seed": 67,
    "show_traceback": False,
    "hardware": {
        "memory_model": "discrete",  # Or "unified", if the device shares the host's memory.
        "device_memory_gb": "auto",  # Or a list, with a number for each device.
        "system_memory_gb": "auto",
        "oom_recoverable": True,  # False if running out of memory breaks later calls.
    },
    # None means no limit.
    "resource_limits": {
        "max_device_memory_mb": None,
        "max_system_memory_mb": None,
        "max_tensor_size_mb": None,
        "cleanup_threshold_pct": 80,
    },
    # For a difference that you understand: {"matmul:float16": {"rtol": 2e-2, "atol": 2e-2}}.
    "tolerance_overrides": {},
    # Packed weight formats, each True or False, and a "module:function" for each that you decode.
    "supported_container_formats": {},
    "custom_container_decoders": {},
    # Folders of your own tests, relative to this file.
    "custom_test_dirs": [],
}
