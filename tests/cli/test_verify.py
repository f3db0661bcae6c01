"""What `verify` says, and what it catches where torch cannot help."""

from mlxscore import checkpoints
from mlxscore.engine.cpu import matmul
from mlxscore.scorer import verification
from tests.cli.support import refuse, succeed


def test_without_torch_a_faulty_kernel_fails_against_the_layers_of_mlx(tiny, monkeypatch):
    monkeypatch.setattr(verification, "find_spec", lambda name: None)
    monkeypatch.setattr(verification, "needs_tuned_kernels", lambda: True)
    monkeypatch.setattr("mlxscore.engine.engine.needs_tuned_kernels", lambda: True)
    shown = succeed("verify", tiny()).stdout
    assert "from MLX's own layers" in shown
    assert "torch is not installed" in shown
    assert "on tuned CPU kernels" in shown
    assert "unchecked" not in shown

    multiply = matmul.multiply
    monkeypatch.setattr(matmul, "multiply", lambda x, w, bias, out: multiply(x, w, None, out))
    assert "beyond the tolerance" in refuse("verify", tiny())


def test_an_unchecked_family_is_named_and_not_given_to_torch(tiny, monkeypatch):
    monkeypatch.setattr(checkpoints.Checkpoint, "unchecked", True)
    shown = succeed("verify", tiny()).stdout
    assert "This family is unchecked" in shown
    assert "from torch" not in shown
