"""Small edits of the files in `fixtures/format-1`."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import mlx.core as mx

from mlxscore.pipeline import kinds


def read(path):
    return json.loads(Path(path).read_text())


@contextmanager
def editing(path):
    record = read(path)
    yield record
    Path(path).write_text(json.dumps(record))


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("[!.]*") if file.is_file()}


def retrain(folder, source=None, seed=0):
    """Change one tensor of a model or adapter, or of a copy of `source`."""
    folder = Path(shutil.copytree(source, folder) if source else folder)
    (folder / "mlxscore.json").unlink(missing_ok=True)
    [file] = folder.glob("*.safetensors")
    tensors = mx.load(str(file))
    name = max(name for name in tensors if name.endswith(("norm.weight", "lora_b")))
    tensors[name] += 0.1 * mx.random.normal(tensors[name].shape, key=mx.random.key(seed))
    mx.eval(tensors)
    mx.save_safetensors(str(file), tensors, {"format": "mlx"})


def upgrade(monkeypatch, study, **fields):
    """Stand in for a later version, whose design has these fields and defaults."""
    kind = kinds.kind_of(study)
    annotations = {name: type(default) for name, default in fields.items()}
    later = type("Design", (kind.design,), {"__annotations__": annotations, **fields})
    monkeypatch.setattr(f"{kinds.KINDS[study]}.KIND", kind._replace(design=later))
