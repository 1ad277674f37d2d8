"""The bulk path agrees with the plain one, on a card if there is one and always on the CPU.

`pytest --noconftest tests/gpu` runs on a bare GPU host.
"""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torchvision
import transformers
from PIL import Image

from stillery.errors import BadFileError
from stillery.media.pictures import Jpeg, Picture
from stillery.models.extractor import Extractor
from stillery.models.samples import sample_photo

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    torch.manual_seed(0)
    shallow = {"num_hidden_layers": 2}
    if not torch.cuda.is_available():
        shallow |= {"hidden_size": 48, "intermediate_size": 96}
    config = transformers.SiglipConfig(text_config=shallow, vision_config=shallow)
    transformers.SiglipModel(config).save_pretrained(folder)
    processor = {"size": 224, "resample": 2, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def extractor(request, folder):
    precision = "auto" if request.param == "cuda" else "float32"
    return Extractor(folder, torch.device(request.param), precision, in_bulk=True)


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


def test_both_paths_give_the_same_rows(folder, extractor, caplog):
    files = [encoded(orientation=orientation) for orientation in range(1, 9)]
    files += [encoded(mode="L"), encoded(mode="CMYK"), encoded(progressive=True)]
    files += [encoded("rocket.jpg", format="PNG"), encoded("chelsea.png", subsampling=0)]
    on_cpu = rows_of(Extractor(folder, CPU, "float32"), files)
    copies = 50
    if extractor.device == CPU:
        copies, extractor.batch_size = 2, 9
    with ThreadPoolExecutor(2) as tasks:
        first, second = tasks.map(rows_of, [extractor] * 2, [files * copies, files])
    assert not caplog.records
    for cpu, gpu in zip(on_cpu * (copies + 1), first + second, strict=True):
        assert (gpu["width"], gpu["height"]) == (cpu["width"], cpu["height"])
        assert gpu["embedding"] @ cpu["embedding"] > 0.999
        assert gpu["quality"] == pytest.approx(cpu["quality"], abs=0.03)
        assert np.abs(pixels_of(gpu) - pixels_of(cpu)).mean() < 3


def test_a_bad_file_costs_only_itself(extractor, caplog):
    good = extractor.decode(encoded(), "a.jpg")
    bad = Picture(Jpeg(b"\xff\xd8\xff" + bytes(500), (1024, 768), 1), 1024, 768, good.metadata)
    work = [({}, good), ({}, bad), ({}, good)]
    extractor.fill_rows(work)
    assert ["embedding" in row for row, _ in work] == [True, False, True]
    assert work[1][0]["error"]
    assert "could not decode" in caplog.text
    assert "embedding" in rows_of(extractor, [encoded()])[0]
    with pytest.raises(BadFileError, match="truncated"):
        extractor.decode(encoded()[:20_000], "a.jpg")


def test_a_watcher_gets_each_id_with_its_upright_pixels(extractor):
    files = {"wide": encoded(), "tall": encoded(orientation=6), "png": encoded(format="PNG")}
    work = [({"picture_id": name}, extractor.decode(data, "a.jpg")) for name, data in files.items()]
    seen = {}
    extractor.fill_rows(work, lambda ids, pixels: seen.update(zip(ids, pixels, strict=True)))
    shapes = {name: pixels.shape for name, pixels in seen.items()}
    assert shapes == {"wide": (384, 512, 3), "tall": (512, 384, 3), "png": (384, 512, 3)}


def test_the_cpu_encodes_what_the_device_cannot(extractor, monkeypatch, caplog):
    def fail(*_):
        raise RuntimeError("image encoding failed: 6")

    files = [encoded(), encoded("rocket.jpg")]
    expected = rows_of(extractor, files)
    monkeypatch.setattr(torchvision.io, "encode_jpeg", fail)
    for row, other in zip(rows_of(extractor, files), expected, strict=True):
        assert np.abs(pixels_of(row) - pixels_of(other)).mean() < 3
    assert "image encoding failed: 6" in caplog.text


def test_a_few_streams_compute_and_one_other_encodes(extractor, monkeypatch):
    module, entered = torch.get_device_module(extractor.device), []
    enter, encode, encoding = module.stream, torchvision.io.encode_jpeg, set()

    def watched_encode(*arguments):
        encoding.add(module.current_stream())
        return encode(*arguments)

    monkeypatch.setattr(module, "stream", lambda stream: entered.append(stream) or enter(stream))
    monkeypatch.setattr(torchvision.io, "encode_jpeg", watched_encode)
    for _ in range(5):
        rows_of(extractor, [encoded()])
    assert len(encoding) == 1
    assert len(set(entered) - encoding) == 2


@pytest.mark.parametrize(("most", "batch_size"), [(2, 2), (0, 1)])
def test_batches_shrink_when_the_decoder_has_no_memory(extractor, monkeypatch, most, batch_size):
    decode = torchvision.io.decode_jpeg

    def cramped(jpegs, *options):
        if len(jpegs) > most:
            raise RuntimeError("Error while decoding JPEG images: CUDA out of memory.")
        return decode(jpegs, *options)

    monkeypatch.setattr(torchvision.io, "decode_jpeg", cramped)
    assert all("embedding" in row for row in rows_of(extractor, [encoded()] * 5))
    assert extractor.batch_size == batch_size


@needs_gpu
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
