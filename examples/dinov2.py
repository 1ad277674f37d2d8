"""DINOv2 embeddings of unit length: `--features examples/dinov2.py:dinov2`."""

import pyarrow as pa

import stillery

MODEL = "facebook/dinov2-small"


@stillery.feature(columns={"embedding": pa.list_(pa.float32(), 384)}, version=1, side=256)
def dinov2(device):
    import torch
    from transformers import AutoImageProcessor, AutoModel

    prepare = AutoImageProcessor.from_pretrained(MODEL)
    model = AutoModel.from_pretrained(MODEL).to(device).eval()

    @torch.inference_mode()
    def compute(pictures):
        batch = prepare(pictures, input_data_format="channels_last", return_tensors="pt")
        return {"embedding": torch.nn.functional.normalize(model(**batch.to(device)).pooler_output)}

    return compute
