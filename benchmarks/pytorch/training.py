"""The same model, views and losses in PyTorch, with GeomLoss for the Sinkhorn term.

It is written for speed as PyTorch's users write it: fused AdamW, native batch normalization and
`grid_sample`. `rivals` checks that it computes what fairjax does.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from geomloss import SamplesLoss
from torch import Tensor, nn
from torch.nn import functional as F

from fairjax.fair.deep.method import EncoderSettings

SinkhornTerm = Callable[[Tensor, Tensor], Tensor]


def _solver(hyper: Any, scaling: float) -> SamplesLoss:
    def cost(x: Tensor, y: Tensor) -> Tensor:
        squares = (x * x).sum(-1)[:, :, None] + (y * y).sum(-1)[:, None] - 2 * x @ y.mT
        return 1 - torch.exp(squares / (-2 * hyper.kernel_width**2))

    # No cost is above 1. Saying so spares GeomLoss a search for the diameter.
    blur = hyper.sinkhorn_lambda**-0.5
    return SamplesLoss(cost=cost, blur=blur, diameter=1.0, scaling=scaling, backend="tensorized")


def looped_sinkhorn(hyper: Any, scaling: float) -> SinkhornTerm:
    """The mean divergence of two groups, by one call for each cluster.

    GeomLoss has no tolerance: a `scaling` nearer to 1 buys accuracy with more iterations.
    """
    solve = _solver(hyper, scaling)

    def term(probs: Tensor, groups: Tensor) -> Tensor:
        cells = 2 * probs.argmax(1) + groups
        parts = probs[cells.argsort()].split(cells.bincount(minlength=2 * probs.shape[1]).tolist())
        pairs = zip(parts[::2], parts[1::2], strict=True)
        values = [solve(x, y) for x, y in pairs if len(x) and len(y)]
        return 2 * hyper.sinkhorn_lambda * torch.stack(values).mean()

    return term


def batched_sinkhorn(hyper: Any, scaling: float) -> SinkhornTerm:
    """The mean divergence of two groups by one call, on clusters that are padded to one size."""
    solve = _solver(hyper, scaling)

    def term(probs: Tensor, groups: Tensor) -> Tensor:
        cells = F.one_hot(2 * probs.argmax(1) + groups, 2 * probs.shape[1]).T.float()
        cells = cells.reshape(-1, 2, len(probs))
        cells = cells[cells.sum(-1).amin(1) > 0]
        present, rows = cells.topk(int(cells.sum(-1).max()))
        masses = present / present.sum(-1, keepdim=True)
        points = probs[rows]
        values = solve(masses[:, 0], points[:, 0], masses[:, 1], points[:, 1])
        return 2 * hyper.sinkhorn_lambda * values.mean()

    return term


class GroupBatchNorm(nn.Module):
    """Normalizes each group as separate channels. The groups must take turns in a batch."""

    def __init__(self, channels: int, num_groups: int, affine: bool = True) -> None:
        super().__init__()
        self.num_groups = num_groups
        self.scale = nn.Parameter(torch.ones(channels), affine)
        self.offset = nn.Parameter(torch.zeros(channels), affine)

    def forward(self, x: Tensor) -> Tensor:
        apart = x.reshape(len(x) // self.num_groups, -1, *x.shape[2:])
        scale = self.scale.repeat(self.num_groups)
        offset = self.offset.repeat(self.num_groups)
        return F.batch_norm(apart, None, None, scale, offset, training=True).reshape(x.shape)


def encoder(structure: EncoderSettings) -> nn.Sequential:
    """fairjax's MLP or CNN for square images, up to the scaling to unit length."""
    side, _, channels = structure.input_shape
    width = structure.width
    layers = list[nn.Module]()

    def add(layer: nn.Module, outputs: int) -> None:
        layers.extend([layer, GroupBatchNorm(outputs, structure.num_groups), nn.ReLU(inplace=True)])

    if structure.encoder == "cnn":
        stride = round(side / 9)
        for outputs, size, step in ((width // 8, 2 * stride + 1, stride), (width // 4, 2, 2)):
            add(nn.Conv2d(channels, outputs, size, step, bias=False), outputs)
            side = (side - size) // step + 1
            channels = outputs
    layers.append(nn.Flatten())
    hidden = [width] if structure.encoder == "cnn" else [2 * width, width]
    for inputs, outputs in itertools.pairwise([side * side * channels, *hidden]):
        add(nn.Linear(inputs, outputs, bias=False), outputs)
    size = structure.embedding_dim
    last = nn.Linear(width, size, bias=False), GroupBatchNorm(size, structure.num_groups, False)
    return nn.Sequential(*layers, *last)


@torch.no_grad()
def augment(x: Tensor, strength: Any) -> Tensor:
    """Warped, erased and re-toned views of [n, c, side, side] images in [-0.5, 0.5]."""
    n = len(x)
    side = x.shape[-1]
    turn, zoom, aspect, shear, down, right, top, left, size, tone = 2 * torch.rand(10, n, 1, 1) - 1
    line = torch.linspace(-1, 1, side)
    scale = torch.exp(strength.zoom * zoom)
    v = line[:, None] * scale
    u = (line + strength.shear * shear * line[:, None]) * (
        scale * torch.exp(strength.aspect * aspect)
    )
    cos = torch.cos(strength.rotation * turn)
    sin = torch.sin(strength.rotation * turn)
    cubic = F.interpolate(torch.eye(4)[None, None], (side, 4), mode="bicubic")[0, 0]
    warp = cubic @ (2 * strength.elastic * torch.randn(2, n, 4, 4)) @ cubic.T
    columns = cos * u + (2 * strength.shift * right - sin * v) + warp[0]
    rows = sin * u + (2 * strength.shift * down + cos * v) + warp[1]
    x = F.grid_sample(x, torch.stack([columns, rows], -1), "bilinear", "border", True)

    reach = strength.erase * (size + 0.7).clamp(max=1)
    covered = ((line[:, None] - 0.7 * top).abs() < reach) & ((line - 0.7 * left).abs() < reach)
    x = torch.where(covered[:, None], x.mean((2, 3), keepdim=True), x)
    light = (0.5 + x) * torch.exp(strength.tone * tone[:, None])
    return light / (light + 0.5 - x) - 0.5


class Trainer:
    """The default recipe's last two phases, for two groups that take turns in the batch."""

    def __init__(self, structure: EncoderSettings, hyper: Any, sinkhorn: SinkhornTerm) -> None:
        self.encoder = encoder(structure)
        self.hyper = hyper
        self.sinkhorn = sinkhorn
        self.centers = nn.Parameter(torch.zeros(structure.k, structure.embedding_dim))
        trained = [self.centers, *(p for p in self.encoder.parameters() if p.requires_grad)]
        self.optimizer = torch.optim.AdamW(
            trained, hyper.learning_rate, weight_decay=hyper.weight_decay, fused=True
        )

    def step(self, x: Tensor, groups: Tensor, joint: bool) -> Tensor:
        """One update on [2b, c, h, w] anchors and partners."""
        loss = self.loss(x, augment(x, self.hyper.augmentation), groups, joint)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def loss(self, x: Tensor, views: Tensor, groups: Tensor, joint: bool) -> Tensor:
        """The weighted sum of fairjax's loss terms; the contrastive term alone unless `joint`."""
        hyper = self.hyper
        size = len(x) // 2
        units = F.normalize(self.encoder(views))
        strangers = (groups[:, None] != groups).fill_diagonal_(True)
        logits = (units @ (units.T / hyper.temperature)).masked_fill(strangers, -math.inf)
        loss = hyper.contrastive_weight * F.cross_entropy(logits, torch.arange(len(x)).roll(size))
        if not joint:
            return loss

        log_probs = self._logits(F.normalize(self.encoder(x[:size]))).log_softmax(1)
        probs = log_probs.exp()
        first, second = (hyper.sharpening * self._logits(units)).softmax(1).split(size)
        both = first.T @ second / size
        both = (both + both.T) / 2
        marginal = both.sum(0).log()
        information = (both * (both.clamp(min=1e-12).log() - marginal[:, None] - marginal)).sum()
        return (
            loss
            + hyper.sinkhorn_weight * self.sinkhorn(_hold_spread(probs), groups[:size])
            - hyper.entropy_weight * (probs * log_probs).sum(1).mean()
            - hyper.information_weight * information
        )

    def _logits(self, units: Tensor) -> Tensor:
        squares = torch.cdist(self.hyper.embedding_radius * units, self.centers).square()
        return -0.5 * (self.hyper.dof + 1) * torch.log1p(squares / self.hyper.dof)


def _hold_spread(probs: Tensor) -> Tensor:
    members = F.one_hot(probs.argmax(1), probs.shape[1]).float()
    offsets = probs - members @ (members.T @ probs / members.sum(0).clamp(min=1)[:, None])
    spread = (offsets.square().mean() + 1e-12).sqrt()
    return probs + offsets * (spread.detach() / spread - 1)


def load_weights(trainer: Trainer, params: dict[str, Any]) -> None:
    """Copies the weight matrices and centers of fairjax's freshly made parameters."""
    backbone = params["encoder"]["backbone"]
    layers = [backbone[name] for name in sorted(backbone) if "kernel" in backbone[name]]
    owners = [layer for layer in trainer.encoder if isinstance(layer, nn.Conv2d | nn.Linear)]
    channels = 1
    for owner, layer in zip(owners, [*layers, params["encoder"]["projection"]], strict=True):
        kernel = torch.tensor(layer["kernel"])
        if isinstance(owner, nn.Conv2d):
            owner.weight.data = kernel.permute(3, 2, 0, 1).contiguous()
            channels = kernel.shape[-1]
        else:  # Flax flattens maps with their channels last, and PyTorch with them first.
            by_channel = kernel.reshape(-1, channels, kernel.shape[1]).permute(2, 1, 0)
            owner.weight.data = by_channel.flatten(1).contiguous()
            channels = 1
    trainer.centers.data = torch.tensor(params["centers"])
