"""The backbones' published weights, from Hugging Face or from a folder. There is no fallback."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors
from flax import traverse_util

from fairjax._runtime import storage
from fairjax.errors import InputError
from fairjax.fair.deep.nets.backbones import PATCH, DinoV2, ResNet50

_FILE = "model.safetensors"
_TIMEOUT = 10  # Seconds for the server to answer.
_TORCH_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "offset": "bias",
    "bias": "bias",
    "mean": "running_mean",
    "variance": "running_var",
}
_DINOV2_EMBEDDINGS = {
    "class_token": "cls_token",
    "positions": "position_embeddings",
    "patches": "patch_embeddings.projection",
}
_DINOV2_PARENTS = {
    **dict.fromkeys(("query", "key", "value"), "attention.attention."),
    **dict.fromkeys(("fc1", "fc2"), "mlp."),
    "dense": "attention.output.",
}


class Published(NamedTuple):
    """How a network's weights are published.

    Attributes:
        title: The network's name.
        name: Of its usual weights on Hugging Face.
        revision: The commit of those weights that is used.
        layout: Whose names the tensors have.
        section: Of the config, whose field `weights` may name others.
        init: A key to random variables.
        tensor: `(file, path, shape)` to the variable at that path.
    """

    title: str
    name: str
    revision: str
    layout: str
    section: str
    init: Callable[[Any], Any]
    tensor: Callable[[Any, tuple[str, ...], tuple[int, ...]], np.ndarray]

    @property
    def remedy(self) -> str:
        """What to do when the weights can't be had."""
        return (
            f"Put {_FILE} from https://huggingface.co/{self.name} in a folder, and name that "
            f"folder in config.{self.section}.weights."
        )

    def shapes(self) -> dict[str, Any]:
        """What `load` returns, without the values."""
        return dict(jax.eval_shape(self.init, jax.random.key(0)))

    def load(self, source: str) -> dict[str, Any]:
        """Reads the weights.

        Args:
            source: A safetensors file, a folder that holds one as model.safetensors, or the name
                of such a model on Hugging Face.

        Returns:
            The network's variables.
        """
        path = _locate(self, source)
        return _read(self, path, path.stat().st_mtime_ns)


def _locate(kind: Published, source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_dir():
        path /= _FILE
    elif not path.exists() and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        return download(source, kind.revision if source == kind.name else None, kind.remedy)
    if not path.is_file():
        raise InputError(f"There are no {kind.title} weights at {path}. {kind.remedy}")
    return path


@functools.cache
def download(name: str, revision: str | None, remedy: str, file: str = _FILE) -> Path:
    """Fetches a file of a model on Hugging Face, unless it is in the cache.

    Args:
        name: The model's.
        revision: A commit; by default the newest.
        remedy: What a refusal tells the user to do.
        file: Its path within the model.

    Returns:
        The file's place in the cache.
    """
    import huggingface_hub as hub
    from huggingface_hub.constants import HF_HUB_CACHE

    usual = Path(HF_HUB_CACHE)
    folders = [usual] if storage.is_writable(usual) else [usual, storage.folder("weights")]
    for folder in folders:
        if isinstance(cached := hub.try_to_load_from_cache(name, file, folder, revision), str):
            return Path(cached)
    try:
        # A download retries for minutes. This asks once, through the same client and proxies.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, file, revision=revision), timeout=_TIMEOUT)
        return Path(hub.hf_hub_download(name, file, revision=revision, cache_dir=folders[-1]))
    except Exception as error:  # Its HTTP client, and so its errors, change between versions.
        raise InputError(
            f"{name!r} is no folder, and can't be downloaded from Hugging Face "
            f"({type(error).__name__}). {remedy}"
        ) from None


@functools.lru_cache(maxsize=1)
def _read(kind: Published, path: Path, modified: int) -> dict[str, Any]:
    wanted = traverse_util.flatten_dict(kind.shapes())
    try:
        with safetensors.safe_open(path, "flax") as file:
            tensors = {name: kind.tensor(file, name, like.shape) for name, like in wanted.items()}
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path} is damaged, or is not a {kind.title} in {kind.layout} layout: {error}. "
            f"{kind.remedy}"
        ) from None
    return traverse_util.unflatten_dict(tensors)


def _checked(name: str, tensor: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if tensor.shape != shape or not np.isfinite(tensor).all():
        raise ValueError(f"{name} is not finite numbers of shape {shape}")
    return np.ascontiguousarray(tensor)


def _resnet_tensor(file: Any, path: tuple[str, ...], shape: tuple[int, ...]) -> np.ndarray:
    _, *modules, leaf = path
    name = f"{'.'.join(modules).replace('_', '.')}.{_TORCH_NAMES[leaf]}"
    tensor = np.asarray(file.get_tensor(name), np.float32)
    if tensor.ndim == 4:
        tensor = tensor.transpose(2, 3, 1, 0)
    if leaf in ("mean", "variance"):
        tensor = tensor[None]  # The statistics of one group.
    return _checked(name, tensor, shape)


def _dinov2_tensor(file: Any, path: tuple[str, ...], shape: tuple[int, ...]) -> np.ndarray:
    _, name, *inner = path
    if name in _DINOV2_EMBEDDINGS:
        name = f"embeddings.{_DINOV2_EMBEDDINGS[name]}"
    elif name.startswith("layer_"):
        part, *inner = inner
        name = f"encoder.{name.replace('_', '.')}.{_DINOV2_PARENTS.get(part, '')}{part}"
        name += "" if inner else ".lambda1"
    name += f".{_TORCH_NAMES[inner[0]]}" if inner else ""
    tensor = np.asarray(file.get_tensor(name), np.float32)
    if inner == ["kernel"]:
        tensor = tensor.reshape(len(tensor), -1).T
    return _checked(name, tensor[0] if tensor.ndim == 3 else tensor, shape)


RESNET = Published(
    title="ResNet-50",
    name="timm/resnet50.a1_in1k",
    revision="767268603ca0cb0bfe326fa87277f19c419566ef",
    layout="timm's",
    section="resnet",
    init=lambda key: ResNet50().init(key, np.zeros((1, 32, 32, 3)), np.ones((1, 1))),
    tensor=_resnet_tensor,
)
DINOV2 = Published(
    title="DINOv2-small",
    name="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    layout="Hugging Face's",
    section="dinov2",
    init=lambda key: DinoV2().init(key, np.zeros((1, PATCH, PATCH, 3))),
    tensor=_dinov2_tensor,
)
