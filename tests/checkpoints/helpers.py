import json
import shutil

import mlx.core as mx
import numpy as np
import torch

from mlxscore import checkpoints
from mlxscore.reference import load_reference

TOLERANCE = 5e-4
IDS = np.random.default_rng(0).integers(3, 280, (1, 24))


def mlx_logprobs(model, ids=IDS):
    logits = np.array(model(mx.array(ids)).astype(mx.float32))
    return torch.from_numpy(logits).double().log_softmax(-1).numpy()


@torch.no_grad()
def torch_logprobs(model, ids=IDS):
    return model(torch.from_numpy(ids)).logits.double().log_softmax(-1).numpy()


def load(folder, dtype="float32"):
    return checkpoints.load_model(checkpoints.resolve(folder), dtype)


def distance(model, reference, ids=IDS):
    """The largest difference in any token's log-probability at any position."""
    return np.abs(mlx_logprobs(model, ids) - torch_logprobs(reference, ids)).max()


def distance_from_torch(folder):
    return distance(load(folder), load_reference(folder))


def edit_json(path, drop=(), **changes):
    value = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value[key] for key in value if key not in drop}))


def edited(folder, tmp_path, drop=(), **changes):
    """A copy of a model with another config."""
    copy = shutil.copytree(folder, tmp_path / "edited model ż")
    edit_json(copy / "config.json", drop, **changes)
    return copy


def resharded(folder, dest):
    shutil.copytree(folder, dest, ignore=shutil.ignore_patterns("model.safetensors"))
    model = load_reference(folder).to(torch.bfloat16)
    model.save_pretrained(dest, max_shard_size="200KB")
    return dest
