"""Our towers agree with transformers', at every precision and on older processors."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from archives import save_tiny_model
from stillery import UsageError
from stillery.config.settings import Settings
from stillery.models import hardware, kernels
from stillery.models.encoder import ImageEncoder
from stillery.models.recipe import resolve
from stillery.models.samples import sample_photo
from stillery.models.text import TextEncoder
from stillery.recognition.prompts import shipped_prompts
from stillery.recognition.vocabulary import Vocabulary

CPU = torch.device("cpu")
NAMES = ("motorcycle_right.png", "hubble_deep_field.jpg", "brick.png", "color.png")


def photos(encoder):
    arrays = (torch.from_numpy(np.array(sample_photo(name))) for name in NAMES)
    return torch.cat([encoder.preprocessing.resize(a[None].permute(0, 3, 1, 2)) for a in arrays])


@torch.inference_mode()
def cosines(encoder, folder):
    pixels = photos(encoder)
    model = transformers.AutoModel.from_pretrained(folder)
    expected = model.get_image_features(pixel_values=pixels / 127.5 - 1).pooler_output
    return torch.cosine_similarity(encoder.embed(pixels), expected)


@pytest.fixture(scope="module", params=["Siglip", "CLIP"])
def folder(request, tmp_path_factory):
    return Path(save_tiny_model(tmp_path_factory.mktemp("model"), family=request.param))


@pytest.fixture(scope="module")
def default():
    return resolve(Settings().model, None, None)


@pytest.mark.parametrize(
    ("precision", "least"),
    [("float32", 0.99999), ("float16", 0.9999), ("bfloat16", 0.999), ("auto", 0.99)],
)
def test_pictures_embed_as_in_transformers(folder, precision, least):
    assert cosines(ImageEncoder(folder, CPU, precision), folder).min() > least


def test_what_overflows_float16_is_redone_in_float32(folder, tmp_path, caplog):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    weights = load_file(folder / "model.safetensors")
    weights["vision_model.encoder.layers.0.mlp.fc1.bias"][0] = 1e5
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    assert cosines(ImageEncoder(tmp_path, CPU, "float16"), tmp_path).min() > 0.9999
    assert "overflows float16" in caplog.text


def test_a_card_that_torch_cannot_drive_is_passed_over(monkeypatch, caplog):
    def launch(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80"])
    monkeypatch.setattr(torch, "ones", launch)
    assert hardware.choose_device("auto") == CPU
    assert "no kernel image" in caplog.text
    with pytest.raises(UsageError, match=r"no kernel image is available\).*sm_75, sm_80"):
        hardware.choose_device("cuda")
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
    assert {hardware.choose_device(one).type for one in ("auto", "cuda:1")} == {"cuda"}


@pytest.mark.parametrize(
    ("major", "dtype"), [(6, torch.float32), (7, torch.float16), (8, torch.bfloat16)]
)
def test_a_card_gets_the_floats_that_it_multiplies_fastest(monkeypatch, major, dtype):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: major >= 8)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (major, 0))
    assert hardware.fastest_float(torch.device("cuda")) == dtype


@torch.inference_mode()
def test_texts_embed_as_in_transformers(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    # Told that its end token is 2, CLIP pools at the highest token.
    model = transformers.AutoModel.from_pretrained(folder)
    model.text_model.eos_token_id = 2
    texts = ["a quiz", "the red fez"]
    ids = tokenizer(texts, padding="max_length", max_length=32, return_tensors="pt")["input_ids"]
    expected = model.get_text_features(input_ids=ids).pooler_output
    found = torch.from_numpy(TextEncoder(folder).embed(texts))
    assert torch.cosine_similarity(found, expected).min() > 0.999


def test_a_model_without_weights_is_refused(folder, tmp_path):
    for file in folder.glob("*.json"):
        (tmp_path / file.name).write_bytes(file.read_bytes())
    with pytest.raises(UsageError, match="lacks weights of its vision half"):
        ImageEncoder(tmp_path, CPU)


def test_the_default_model_is_faithful_whatever_the_batch(default):
    encoder = ImageEncoder(default.folder(), CPU)
    assert cosines(encoder, default.folder()).min() > 0.97
    pixels = photos(encoder)
    alone = torch.cat([encoder.embed(one[None]) for one in pixels])
    tolerance = 0 if encoder.precision == "int8" else 1e-5
    torch.testing.assert_close(encoder.embed(pixels), alone, rtol=0, atol=tolerance)


def test_the_shipped_vocabulary_is_the_default_models(default):
    prompts = Vocabulary.of([], []).prompts
    shipped = shipped_prompts(default, prompts)
    assert list(shipped.parent.iterdir()) == [shipped], (
        "Run `python -m stillery.recognition.prompts`."
    )
    found = TextEncoder(default.folder()).embed(prompts[::20])
    assert (np.load(shipped)[::20] * found).sum(1).min() > 0.999


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs an x86 CPU")
def test_int8_is_exact_without_vnni():
    program = """
import torch
torch.cpu.get_capabilities = lambda: {"avx2": True}
from stillery.models.int8 import _Weights
levels = torch.full((16, 64), 255, dtype=torch.uint8).numpy()
print(_Weights(torch.ones(16, 64), torch.ones(64)).multiply(levels, 0).mean().item())
"""
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment)
    assert float(printed) == pytest.approx(255 * 64)


@given(st.integers(0, 99), st.integers(1, 70))
def test_softmax_agrees_with_torch(seed, width):
    random = torch.Generator().manual_seed(seed)
    scores = (20 * torch.randn(3, width, generator=random) - seed).bfloat16()
    expected = scores.float().softmax(-1)
    totals = torch.from_numpy(kernels.exponentiate(scores.view(torch.int16).numpy()))
    torch.testing.assert_close(scores / totals[:, None], expected, rtol=0.01, atol=1e-9)


@given(st.integers(0, 99), st.sampled_from([0.1, 3, 500]))
def test_the_fused_gelu_is_within_a_step(seed, size):
    values = size * torch.randn(3, 70, generator=torch.Generator().manual_seed(seed))
    levels, steps = kernels.rows_to_levels(values.numpy(), np.ones(70, np.float32), 48, 207, True)
    expected = torch.nn.functional.gelu(values, approximate="tanh").numpy()
    assert np.abs(levels - 48.0 - expected / steps[:, None]).max() < 1
