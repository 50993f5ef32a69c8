"""PyTorch's side of each of `workloads`, on the same kind of device.

Each function checks that its peer computes what fairjax does, and returns it under its name.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from joblib import cpu_count
from ml_collections import ConfigDict
from PIL import Image, ImageOps

from benchmarks import workloads
from benchmarks.pytorch import backbones, training
from benchmarks.workloads import BATCH
from fairjax import fair
from fairjax.fair.inputs.backbone import ResNetBlocks

GEOMLOSS_DEFAULT = 0.5
GEOMLOSS_CONVERGED = 0.998
SCALINGS = (GEOMLOSS_DEFAULT, 0.7, 0.8, 0.9, 0.95, 0.97, 0.99)
# Both sides must be this near a converged solve.
VALUE_ERROR = 1e-3
GRADIENT_ERROR = 1e-2

Peers = dict[str, Callable[[], Any]]

torch.set_num_threads(cpu_count())
if jax.default_backend() == "gpu":
    if not torch.cuda.is_available():
        raise ImportError("This PyTorch can't use the GPU")
    torch.set_default_device("cuda")


def sinkhorn(ours: workloads.Sinkhorn) -> Peers:
    """Makes GeomLoss's Sinkhorn terms, at our accuracy and at its default one."""

    def peer(make: Any, scaling: float, dtype: Any = torch.float32) -> Any:
        loss = make(fair.default_config(), scaling)
        members = torch.tensor(ours.groups)
        points = torch.tensor(ours.probs, dtype=dtype, requires_grad=True)

        def value_and_grad() -> tuple[float, np.ndarray]:
            value = loss(points, members)
            return value.item(), torch.autograd.grad(value, points)[0].cpu().numpy()

        return value_and_grad

    exact = peer(training.looped_sinkhorn, GEOMLOSS_CONVERGED, torch.float64)()

    def is_accurate(value: Any, gradient: Any) -> bool:
        error = np.linalg.norm(gradient - exact[1]) / np.linalg.norm(exact[1])
        return bool(abs(value / exact[0] - 1) < VALUE_ERROR and error < GRADIENT_ERROR)

    assert is_accurate(*ours.run())
    scaling = next(s for s in SCALINGS if is_accurate(*peer(training.looped_sinkhorn, s)()))
    return {
        "GeomLoss, a loop of equal accuracy": peer(training.looped_sinkhorn, scaling),
        "the loop at its default accuracy": peer(training.looped_sinkhorn, GEOMLOSS_DEFAULT),
        "one padded batch, of equal accuracy": peer(training.batched_sinkhorn, scaling),
    }


def steps(ours: workloads.Steps, count: int = 1) -> Peers:
    """Makes `count` training steps from the weights of `ours`, which must not have stepped yet."""
    hyper = ConfigDict(ours.problem.config)
    data = ours.problem.host_data
    accurate = training.batched_sinkhorn(hyper, SCALINGS[-1])
    trainer = training.Trainer(ours.problem.kit.structure, hyper, accurate)
    training.load_weights(trainer, jax.tree.map(np.array, ours.state.params))
    images = torch.tensor(data.x).permute(0, 3, 1, 2).contiguous()
    groups = torch.arange(2 * BATCH) % 2
    is_joint = ours.phase.name == "joint"
    members = torch.tensor(data.members, dtype=torch.long).reshape(2, -1)

    rows, loss = ours.mirrored_loss()
    peer_loss = trainer.loss(images[rows], images[rows].flip(3), groups, is_joint).item()
    np.testing.assert_allclose(peer_loss, loss, rtol=5e-3)
    # It is timed with the quickest Sinkhorn that GeomLoss has, though that is the less accurate.
    trainer.sinkhorn = training.batched_sinkhorn(hyper, GEOMLOSS_DEFAULT)

    def run() -> float:
        for _ in range(count):
            drawn = members[groups[:BATCH], torch.randint(members.shape[1], (BATCH,))]
            loss = trainer.step(images[drawn.repeat(2)], groups, is_joint)
        return loss.item()

    return {"PyTorch": run}


def features(ours: workloads.Features) -> Peers:
    """Makes the frozen backbone of `ours` in PyTorch."""
    is_resnet = isinstance(ours.backbone.outputs, ResNetBlocks)
    variables = ours.backbone.variables
    side = ours.pixels.shape[1]
    network = backbones.resnet50(variables) if is_resnet else backbones.dino(variables, side)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    at_once = 4 if jax.default_backend() == "cpu" else len(ours.pixels)

    @torch.inference_mode()
    def run() -> np.ndarray:
        images = ((torch.as_tensor(ours.pixels) - mean) / deviation).permute(0, 3, 1, 2)
        return torch.cat([*map(network, images.split(at_once))]).cpu().numpy()

    is_narrow = getattr(ours.backbone.outputs, "dtype", "") == "bfloat16"
    np.testing.assert_allclose(run(), ours.run(), atol=2e-2 if is_narrow else 1e-3)
    return {"PyTorch": run}


def resnet_passes(side: int, images: int) -> Peers:
    """Only the network's forward and backward passes in bfloat16, and AdamW: no views or terms."""
    network = backbones.trainable_resnet50()
    x = torch.rand(images, 3, side, side)
    x = x.contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)

    def run() -> float:
        with torch.autocast(x.device.type, torch.bfloat16):
            loss = network(x).float().square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return {"PyTorch, the network alone": run}


class _Files(torch.utils.data.Dataset):
    """What torchvision's `ImageFolder` does with `Resize`, `CenterCrop` and `PILToTensor`."""

    def __init__(self, paths: Sequence[Path], size: tuple[int, int]) -> None:
        self.paths = paths
        self.size = size

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> torch.Tensor:
        image = Image.open(self.paths[row]).convert("RGB")
        return torch.from_numpy(np.array(ImageOps.fit(image, self.size)))


def data_loader(paths: Sequence[Path], ours: Any, batch_size: int, batches: int) -> Peers:
    """Makes PyTorch's loader of the same files, with a worker for each core that stays alive."""
    files = _Files(paths, (ours.shape[2], ours.shape[1]))
    assert np.abs(files[0].numpy() - ours[0].astype(int)).mean() < 2
    loader = torch.utils.data.DataLoader(
        files,
        batch_size,
        sampler=np.resize(np.random.default_rng(0).permutation(len(paths)), batches * batch_size),
        num_workers=cpu_count(),
        persistent_workers=True,
        pin_memory=jax.default_backend() == "gpu",
    )
    device = torch.get_default_device()
    return {"PyTorch's DataLoader": lambda: [batch.to(device).shape for batch in loader]}
