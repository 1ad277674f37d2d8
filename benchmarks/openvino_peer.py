"""A peer: OpenVINO with int8 weights embeds JPEGs and writes Parquet. It imports no torch.

MODEL is a folder that `convert` has filled. What was tried, in milliseconds of CPU a frame on one
core of an AMD Zen 5, with activations quantized as it runs, in groups of 128:

    the rest in float32, batches of 1, 4       71, 71   (194 with float activations)
    the rest in bfloat16, batches of 1, 4      64, 63   (kept, with 4; the default where native)
    and groups of 64, 256                      67, 67
    and symmetric weights                      63       (a lower cosine)
"""

import argparse
import io
import os
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

if find_spec("openvino_telemetry"):
    raise SystemExit("OpenVINO would report its use. Run `pip uninstall openvino-telemetry`.")

import numpy as np
import openvino
from PIL import Image, ImageOps

from peer_files import as_table, open_place, read_ahead, write_table

SIDE = 224


def convert(model, folder):
    """Save the vision tower with int8 weights, from 8-bit pictures to unit embeddings."""
    import nncf
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    class Tower(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.tower = transformers.SiglipVisionModel.from_pretrained(model, dtype=torch.float32)

        def forward(self, pixels):
            pixels = pixels.permute(0, 3, 1, 2).float() / 127.5 - 1
            return torch.nn.functional.normalize(self.tower(pixel_values=pixels).pooler_output)

    example = torch.zeros(2, SIDE, SIDE, 3, dtype=torch.uint8)
    any_batch = [{0: torch.export.Dim.AUTO}]
    exported = torch.export.export(Tower().eval(), (example,), dynamic_shapes=any_batch)
    traced = openvino.convert_model(exported)
    compressed = nncf.compress_weights(traced, mode=nncf.CompressWeightsMode.INT8_ASYM)
    openvino.save_model(compressed, Path(folder, "tower.xml"), compress_to_fp16=False)


def compiled(folder, batch, cores):
    core = openvino.Core()
    model = core.read_model(Path(folder, "tower.xml"))
    model.reshape([batch, SIDE, SIDE, 3])
    threads = {"NUM_STREAMS": cores, "INFERENCE_NUM_THREADS": cores}
    return core.compile_model(model, "CPU", threads | {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 128})


def decode(jpeg):
    image = Image.open(io.BytesIO(jpeg))
    image.draft("RGB", (SIDE, SIDE))
    ImageOps.exif_transpose(image, in_place=True)
    image = image if image.mode == "RGB" else image.convert("RGB")
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def embed(model, files, batch):
    request, keys, batches = model.create_infer_request(), [], []
    pixels = np.zeros((batch, SIDE, SIDE, 3), np.uint8)
    while some := list(islice(files, batch)):
        for at, (key, jpeg) in enumerate(some):
            keys.append(key)
            pixels[at] = decode(jpeg)
        batches.append(request.infer(pixels, share_inputs=True)[0][: len(some)])
    return as_table(keys, np.concatenate(batches))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("source", "out", "model"):
        parser.add_argument(name)
    parser.add_argument("--batch", type=int, default=4)
    options = parser.parse_args()
    source, out = open_place(options.source), open_place(options.out)
    keys = source.jpegs()
    count = min(len(os.sched_getaffinity(0)), len(keys))
    model = compiled(options.model, options.batch, count)

    def stream(number):
        files = read_ahead(keys[number::count], source.read)
        write_table(out, number, embed(model, files, options.batch))

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(stream, range(count)))


if __name__ == "__main__":
    main()
