"""ImageNet labels from torchvision: `--features examples/classifier.py:imagenet`."""

import pyarrow as pa

import stillery


@stillery.feature(columns={"label": pa.string(), "score": pa.float32()}, version=1, side=256)
def imagenet(device):
    import torch
    from torchvision.models import ResNet18_Weights, resnet18

    weights = ResNet18_Weights.IMAGENET1K_V1
    model, prepare = resnet18(weights=weights).to(device).eval(), weights.transforms()

    @torch.inference_mode()
    def compute(pictures):
        batch = torch.stack([prepare(torch.from_numpy(one).permute(2, 0, 1)) for one in pictures])
        scores, classes = model(batch.to(device)).softmax(1).max(1)
        return {"label": [weights.meta["categories"][n] for n in classes.tolist()], "score": scores}

    return compute
