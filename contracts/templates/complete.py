# The complete template: every level and nearly every feature, for a release.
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
    "semantic_level": 8,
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
        torch.complex32: True,
        torch.complex64: True,
        torch.complex128: True,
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
        "fused_optimizer": True,  # Optimizers with fused=True.
        "dataloader": True,  # DataLoader feeds the device.
        "module_hooks": True,  # Forward and backward hooks.
        "channels_last": True,  # The NHWC memory format.
        "sparse": True,  # Sparse layouts.
        "nested": True,  # Nested tensors.
        "named_tensor": True,  # Named dimensions.
        "foreach": True,  # Operators on lists of tensors.
        "fp8": True,  # The float8 dtypes.
        "quantized_container_plumbing": True,  # Packed weights survive a copy.
        "native_quantization": True,  # PyTorch's own quantized tensors.
        "custom_quantized_decode": False,  # Needs custom_container_decoders.
        "compile": True,  # torch.compile.
        "pinned_memory": True,  # Page-locked host tensors.
        "streams": True,  # Work on several queues.
        "events": True,  # Ordering and timing between queues.
        "deterministic": True,  # torch.use_deterministic_algorithms.
        "guard_alloc": True,  # An allocator that guards its blocks.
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
    "supported_container_formats": {
        "int2_ternary": True,
        "int4_symmetric": True,
        "int4_asymmetric": True,
        "uint4": True,
        "nf4": True,
        "fp4_e2m1": True,
        "fp4_bnb": True,
        "af4": True,
        "mxfp4": True,
        "nvfp4": True,
        "fp6_e3m2": True,
        "fp6_e2m3": True,
        "mxfp6_e3m2": True,
        "mxfp6_e2m3": True,
        "fp8_e4m3fn": True,
        "fp8_e5m2": True,
        "fp8_e4m3fnuz": True,
        "fp8_e5m2fnuz": True,
        "int8_symmetric": True,
        "int8_asymmetric": True,
        "uint8": True,
        "e8m0fnu": True,
        "mxfp8_e4m3": True,
        "mxfp8_e5m2": True,
        "mxint8": True,
    },
    "custom_container_decoders": {},
    # Folders of your own tests, relative to this file.
    "custom_test_dirs": [],
}
