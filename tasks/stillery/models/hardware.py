"""What this host can compute with, and how much of it to use."""

import ctypes
import logging
import platform

import torch

from stillery.errors import UsageError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# NVIDIA cards have tensor cores from this compute capability on.
_FLOAT16_GENERATION = 7

log = logging.getLogger(__name__)


def choose_device(setting: str) -> torch.device:
    if setting == "cpu" or (setting == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not (problem := _gpu_problem()):
        # Each GPU worker is shown only its own card.
        return torch.device("cuda")
    if setting != "auto":
        raise UsageError(
            f"The device is set to {setting}, but the worker on {platform.node()} has no usable "
            f"GPU. {problem} Or use `--device cpu`."
        )
    log.warning("The worker on %s uses its CPU. %s", platform.node(), problem)
    return torch.device("cpu")


def _gpu_problem() -> str | None:
    """torch calls a card available even if it has no code for it, so a sum is tried."""
    if not torch.cuda.is_available():
        return "Check its driver with `nvidia-smi`."
    try:
        torch.ones(1, device="cuda").sum().item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        return (
            f"torch {torch.__version__} cannot drive its card ({reason}). It is built for "
            f"{', '.join(torch.cuda.get_arch_list())}. Check that the card is free, and install a "
            "build for it."
        )
    return None


def fastest_float(device: torch.device) -> torch.dtype:
    """A 16-bit type where it is native. Emulated, it is slower than float32."""
    if device.type != "cuda":
        return torch.bfloat16 if _cpu_has("avx512_bf16", "amx_bf16") else torch.float32
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    is_native = torch.cuda.get_device_capability()[0] >= _FLOAT16_GENERATION
    return torch.float16 if is_native else torch.float32


def has_int8(device: torch.device) -> bool:
    return device.type == "cpu" and _cpu_has("avx2")


def largest_int8_weight() -> int:
    """Without VNNI, x86 sums pairs of 8-bit products in 16 bits, which larger weights overflow."""
    return 127 if _cpu_has("avx512_vnni", "avx_vnni", "amx_int8") else 63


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
