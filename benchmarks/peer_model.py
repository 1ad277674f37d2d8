"""What the float peers run: the transformers model, tuned as far as floats go.

It imports nothing from Stillery. What was tried, in milliseconds of CPU a frame on one core of an
AMD Zen 5, in bfloat16:

    the stock model, in batches of 1, 4, 16                  132, 233, 158
    with the pooling head's layout mended, batches of 4      117
    and prepacked weights with fused GELU, batches of 4, 8   101, 97
    and eager attention for sdpa, batches of 1, 2, 4, 8      97, 91, 92, 92   (kept, with 4)
    torch.compile with frozen weights, sdpa, batches of 4    114   (compiles in 32 s, 6 s if cached)

The DataLoader loop takes about the same CPU time as one process a core (kept) and as one process
with all threads. Daft takes about half the CPU time outside the model when it calls a function on
its own threads (kept) as with a process for each replica. Its own decoder cannot reduce a JPEG.
"""

import ctypes
import io
import platform
from functools import cache

import torch
import transformers
from PIL import Image, ImageOps
from torch.nn import functional
from torchvision.transforms.functional import pil_to_tensor

SIDE = 224
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def decode(jpeg):
    """The model's 8-bit input, from the smallest reduced decode that covers it."""
    image = Image.open(io.BytesIO(jpeg))
    image.draft("RGB", (SIDE, SIDE))
    ImageOps.exif_transpose(image, in_place=True)
    pixels = pil_to_tensor(image if image.mode == "RGB" else image.convert("RGB"))
    return functional.interpolate(pixels[None], (SIDE, SIDE), mode="bilinear", antialias=True)[0]


class Model:
    def __init__(self, folder, device="cpu"):
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.device, self.dtype = device, _best_float(device)
        attention = "eager" if device == "cpu" else "sdpa"
        self.tower = transformers.SiglipVisionModel.from_pretrained(
            folder, dtype=self.dtype, attn_implementation=attention
        )
        self.tower.to(device).requires_grad_(False)
        parts = getattr(self.tower, "vision_model", self.tower)
        parts.head.attention.register_forward_pre_hook(_tokens_first)
        if device == "cpu":
            _keep_freed_memory()
            if torch.backends.mkldnn.is_available() and platform.machine() == "x86_64":
                for layer in parts.encoder.layers:
                    _prepack(layer)

    @torch.inference_mode()
    def __call__(self, pixels):
        """Unit embeddings of a batch of 8-bit pictures, left on the device."""
        pixels = pixels.to(self.device, non_blocking=True).contiguous() / 127.5 - 1
        pooled = self.tower(pixel_values=pixels.to(self.dtype)).pooler_output
        return functional.normalize(pooled.float())


@cache
def shared_model(folder):
    """Daft pickles what a function refers to, and packed weights cannot be pickled."""
    return Model(folder)


class _Prepacked(torch.nn.Module):
    """A linear layer whose weights are in oneDNN's own layout, with its activation fused."""

    def __init__(self, linear, activation="none", algorithm=""):
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight, 1024)
        self.rest = (linear.bias, activation, [], algorithm)

    def forward(self, hidden):
        return torch.ops.mkldnn._linear_pointwise(hidden, self.packed, *self.rest)


def _prepack(layer):
    attention, mlp = layer.self_attn, layer.mlp
    for name in ("q_proj", "k_proj", "v_proj", "out_proj"):
        setattr(attention, name, _Prepacked(getattr(attention, name)))
    mlp.fc1, mlp.fc2 = _Prepacked(mlp.fc1, "gelu", "tanh"), _Prepacked(mlp.fc2)
    mlp.activation_fn = torch.nn.Identity()


def _tokens_first(_, inputs):
    """In any other layout, torch copies the pooling head's weights once for each token."""
    probe, tokens, _ = inputs
    tokens = tokens.transpose(0, 1).contiguous().transpose(0, 1)
    return probe, tokens, tokens


def _best_float(device):
    if device == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    capabilities = torch.cpu.get_capabilities()
    is_native = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return torch.bfloat16 if is_native else torch.float32


def _keep_freed_memory():
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
