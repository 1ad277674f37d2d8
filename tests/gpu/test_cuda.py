"""The CUDA path agrees with the CPU's. `pytest --noconftest tests/gpu` runs on a bare GPU host."""

import io
import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from stillery.errors import BadFileError
from stillery.media.pictures import Jpeg, Picture
from stillery.models.extractor import Extractor
from stillery.models.samples import sample_photo

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    torch.manual_seed(0)
    shallow = {"num_hidden_layers": 2}
    config = transformers.SiglipConfig(text_config=shallow, vision_config=shallow)
    transformers.SiglipModel(config).save_pretrained(folder)
    processor = {"size": 224, "resample": 2, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def encoded(name="coffee.png", orientation=1, mode="RGB", format="JPEG", **options):
    exif = Image.Exif()
    exif[274] = orientation
    photo = sample_photo(name).resize((1024, 768)).convert(mode)
    photo.save(file := io.BytesIO(), format, exif=exif, **options)
    return file.getvalue()


def rows_of(extractor, files):
    work = [({}, extractor.decode(data, "a.jpg")) for data in files]
    extractor.fill_rows(work)
    return [row for row, _ in work]


def pixels_of(row):
    return np.asarray(Image.open(io.BytesIO(row["thumbnail"])), float)


def test_gpu_and_cpu_give_the_same_rows(folder):
    files = [encoded(orientation=orientation) for orientation in range(1, 9)]
    files += [encoded(mode="L"), encoded(mode="CMYK"), encoded(progressive=True)]
    files += [encoded("rocket.jpg", format="PNG"), encoded("chelsea.png", subsampling=0)]
    on_cpu = rows_of(Extractor(folder, torch.device("cpu"), "float32"), files)
    on_gpu = rows_of(Extractor(folder, torch.device("cuda")), files * 50)
    for cpu, gpu in zip(on_cpu * 50, on_gpu, strict=True):
        assert (gpu["width"], gpu["height"]) == (cpu["width"], cpu["height"])
        assert gpu["embedding"] @ cpu["embedding"] > 0.999
        assert gpu["quality"] == pytest.approx(cpu["quality"], abs=0.03)
        assert np.abs(pixels_of(gpu) - pixels_of(cpu)).mean() < 3


def test_a_bad_file_costs_only_itself(folder):
    extractor = Extractor(folder, torch.device("cuda"))
    good = extractor.decode(encoded(), "a.jpg")
    bad = Picture(Jpeg(b"\xff\xd8\xff" + bytes(500), (1024, 768), 1), 1024, 768, good.metadata)
    work = [({}, good), ({}, bad), ({}, good)]
    extractor.fill_rows(work)
    assert ["embedding" in row for row, _ in work] == [True, False, True]
    assert work[1][0]["error"]
    assert "embedding" in rows_of(extractor, [encoded()])[0]
    with pytest.raises(BadFileError, match="truncated"):
        extractor.decode(encoded()[:20_000], "a.jpg")


def test_batches_shrink_when_memory_runs_out(folder):
    extractor = Extractor(folder, torch.device("cuda"))
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 7e8) / total)
    try:
        rows = rows_of(extractor, [encoded()] * 300)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert extractor.batch_size < 128
    assert all(row["embedding"] @ rows[0]["embedding"] > 0.999 for row in rows)
