"""Both backbones in PyTorch, as functions from normalized images to fairjax's features."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Network = Callable[[Tensor], Tensor]


def resnet50(variables: dict[str, Any]) -> Network:
    """ResNet-50 from Flax variables, with channels last and the norms folded in."""

    def layer(params: Any, statistics: Any, conv: str, norm: str, stride: int = 1) -> Network:
        scale = params[norm]["scale"] / (statistics[norm]["variance"][0] + 1e-5) ** 0.5
        bias = torch.tensor(params[norm]["offset"] - statistics[norm]["mean"][0] * scale)
        kernel = torch.tensor(params[conv]["kernel"] * scale).permute(3, 2, 0, 1)
        kernel = kernel.contiguous(memory_format=torch.channels_last)
        return lambda x: F.conv2d(x, kernel, bias, stride, kernel.shape[-1] // 2)

    def block(name: str) -> Network:
        weights = variables["params"][name], variables["statistics"][name]
        stride = 2 if name.endswith("_0") and name != "layer1_0" else 1
        reduce, convolve, expand = (
            layer(*weights, f"conv{i}", f"bn{i}", stride if i == 2 else 1) for i in (1, 2, 3)
        )
        skip: Network = nn.Identity()
        if name.endswith("_0"):
            skip = layer(*weights, "downsample_0", "downsample_1", stride)
        return lambda x: expand(convolve(reduce(x).relu_()).relu_()).add_(skip(x)).relu_()

    stem = layer(variables["params"], variables["statistics"], "conv1", "bn1", 2)
    blocks = [block(name) for name in sorted(variables["params"]) if name.startswith("layer")]

    def features(x: Tensor) -> Tensor:
        x = F.max_pool2d(stem(x.contiguous(memory_format=torch.channels_last)).relu_(), 3, 2, 1)
        for residual in blocks:
            x = residual(x)
        return F.normalize(x.mean((2, 3)))

    return features


def dino(variables: dict[str, Any], side: int) -> Network:
    """DINOv2 from Flax variables, with PyTorch's fused attention and positions resized once."""
    params = variables["params"]

    def dense(weights: Any) -> Network:
        kernel = torch.tensor(weights["kernel"]).T.contiguous()
        bias = torch.tensor(weights["bias"])
        return lambda x: F.linear(x, kernel, bias)

    def norm(weights: Any) -> Network:
        scale = torch.tensor(weights["scale"])
        bias = torch.tensor(weights["bias"])
        return lambda x: F.layer_norm(x, scale.shape, scale, bias, 1e-6)

    def layer(weights: Any) -> Network:
        names = "query", "key", "value", "dense", "fc1", "fc2"
        *heads, out, up, down = (dense(weights[name]) for name in names)
        first, second = (norm(weights[f"norm{i}"]) for i in (1, 2))
        scales = [torch.tensor(weights[f"layer_scale{i}"]) for i in (1, 2)]

        def apply(x: Tensor) -> Tensor:
            y = first(x)
            q, k, v = (head(y).unflatten(2, (6, -1)).transpose(1, 2) for head in heads)
            attended = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
            x = x.addcmul(scales[0], out(attended))
            return x.addcmul(scales[1], down(F.gelu(up(second(x)))))

        return apply

    positions = torch.tensor(params["positions"])
    start = torch.tensor(params["class_token"]) + positions[0]
    grid = positions[1:].T.unflatten(1, (math.isqrt(len(positions)), -1))
    grid = F.interpolate(grid[None], (side // 14,) * 2, mode="bicubic").flatten(2).mT
    embed = dense(params["patches"])
    last = norm(params["layernorm"])
    layers = [layer(params[f"layer_{number}"]) for number in range(12)]

    def features(x: Tensor) -> Tensor:
        x = embed(F.unfold(x, 14, stride=14).mT) + grid
        x = torch.cat([start.expand(len(x), 1, -1), x], 1)
        for block in layers:
            x = block(x)
        x = last(x)
        return torch.cat([F.normalize(x[:, 0]), F.normalize(x[:, 1:].mean(1))], 1)

    return features


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        first = _normed(inputs, width, 1)
        second = _normed(width, width, 3, stride)
        self.body = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), _normed(width, 4 * width, 1))
        self.skip = _normed(inputs, 4 * width, 1, stride) if inputs != 4 * width else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.skip(x)).relu_()


def _normed(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def trainable_resnet50() -> nn.Module:
    """ResNet-50 up to its pooling, with random weights and batch normalization."""
    layers = [_normed(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for stage, length in enumerate((3, 4, 6, 3)):
        for block in range(length):
            layers.append(_Bottleneck(inputs, 64 << stage, 2 if stage and not block else 1))
            inputs = 256 << stage
    network: Any = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1))
    return network.to(memory_format=torch.channels_last)
