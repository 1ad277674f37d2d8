"""What this host can compute with, and how much of it to use."""

import ctypes
import platform

import torch

from stillery.errors import UsageError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def choose_device(setting: str) -> torch.device:
    if setting == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if setting != "cpu" and not torch.cuda.is_available():
        raise UsageError(
            f"The device is set to {setting}, but the worker on {platform.node()} has no usable "
            "GPU. Use `--device cpu`, or check its driver with `nvidia-smi`."
        )
    # Each GPU worker is shown only its own card.
    return torch.device(setting.partition(":")[0])


def fastest_float(device: torch.device) -> torch.dtype:
    """bfloat16 where it is native. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = _cpu_has("avx512_bf16", "amx_bf16")
    return torch.bfloat16 if native else torch.float32


def has_int8(device: torch.device) -> bool:
    return device.type == "cpu" and _cpu_has("avx2")


def has_vnni() -> bool:
    return _cpu_has("avx512_vnni", "avx_vnni", "amx_int8")


def largest_int8_weight() -> int:
    """Without VNNI, x86 sums pairs of 8-bit products in 16 bits, which larger weights overflow."""
    return 127 if has_vnni() else 63


def keep_freed_memory() -> None:
    """Dask has glibc return each freed tensor to the kernel, and faulting it back in is slow."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def return_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _cpu_has(*features: str) -> bool:
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(feature) for feature in features)
