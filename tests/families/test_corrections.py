"""Each correction is needed. When one of these fails, mlx-lm has caught up: delete the entry."""

import json
from dataclasses import replace

import pytest
from mlx_lm.models.gemma3_text import ModelArgs

from mlxscore.checkpoints import architecture, resolve
from mlxscore.checkpoints.families import FAMILIES
from mlxscore.errors import MlxscoreError
from tests.checkpoints.helpers import TOLERANCE
from tests.families.cases import CHECKED, EVERYTHING, config_of, error_of
from tests.families.tiny import save_checkpoint

SLIDING = "sliding_attention"
EPSILON = {"rms_norm_eps": 0.05, "layer_norm_epsilon": 0.05}
# The settings that show a correction's worth, where a family's plain config does not.
# A key that names the family too comes first.
SHOWN_BY = {
    "cohere2-sliding_period": {"layer_types": [SLIDING, "full_attention"] * 2},
    "configured_epsilon": EPSILON,
    "grouped_norm": {"mamba_n_groups": 2, "mamba_rms_norm": True},
    "interleaved_rope": {"rope_parameters": {"rope_type": "linear", "factor": 4.0}},
    "key_multiplier": {"key_multiplier": 0.4},
    "latent_epsilon": EPSILON,
    "linear_period": {"layer_types": ["linear_attention", "full_attention"] * 2},
    "mimo_v2_flash-partial_rope": {"partial_rotary_factor": 0.5},
    "sliding_period": {"layer_types": [SLIDING, SLIDING, SLIDING, "full_attention"]},
    "minimax_m3_vl-turned_features": {"rotary_dim": 4},
    "widen_matrices": {"embedding_multiplier": 5.66},
}
CORRECTIONS = [
    pytest.param(family, stage, correction, id=f"{family}-{correction.__name__}")
    for family in CHECKED
    for stage in ("settings", "tensors", "layers")
    for correction in getattr(FAMILIES[family], stage)
    if (family.removesuffix("_text"), correction.__name__) != ("gemma3", "rope_of_full_layers")
]
EACH_ONCE = list({case.values[2]: case for case in CORRECTIONS}.values())


def fails(folder, reference):
    try:
        return not error_of(folder, reference) < TOLERANCE
    except MlxscoreError:
        return True


@pytest.mark.parametrize(
    ("family", "stage", "correction"), CORRECTIONS if EVERYTHING else EACH_ONCE
)
def test_a_family_needs_its_correction(family, stage, correction, tmp_path, monkeypatch):
    name = correction.__name__
    config = config_of(family, **SHOWN_BY.get(f"{family}-{name}", SHOWN_BY.get(name, {})))
    reference = save_checkpoint(tmp_path, config)
    assert not fails(tmp_path, reference)
    others = tuple(each for each in getattr(FAMILIES[family], stage) if each is not correction)
    monkeypatch.setitem(FAMILIES, family, replace(FAMILIES[family], **{stage: others}))
    assert fails(tmp_path, reference)


def test_mlx_lm_needs_gemma3s_ropes_spelled_out_in_a_converted_copy(tmp_path):
    save_checkpoint(tmp_path, config_of("gemma3_text", rope_theta=70.0, rope_local_base_freq=9.0))
    saved = ModelArgs.from_dict(json.loads((tmp_path / "config.json").read_text()))
    spelled = ModelArgs.from_dict(resolve(tmp_path).config)
    assert (spelled.rope_theta, spelled.rope_local_base_freq) == (70, 9)
    assert saved.rope_theta != 70


@pytest.mark.parametrize(
    ("name", "correction", "nothing"),
    [
        ("Qwen3 MoE with YaRN", "correct_rope", lambda model, text: None),
        ("gpt-oss", "correct_rope", lambda model, text: None),
        ("Phi-4-mini", "correct_rope", lambda model, text: None),
        ("Gemma 2", "correct_windows", lambda model, text: None),
        ("mistral", "correct_windows", lambda model, text: None),
        ("StarCoder2", "correct_windows", lambda model, text: None),
        ("Qwen3.5 4B", "_widened_if_vector", lambda tensor: tensor),
        ("Qwen3-Next", "_widened_if_vector", lambda tensor: tensor),
    ],
)
def test_a_correction_of_all_families_is_needed(name, correction, nothing, tmp_path, monkeypatch):
    reference = save_checkpoint(tmp_path, config_of(name))
    assert not fails(tmp_path, reference)
    monkeypatch.setattr(architecture, correction, nothing)
    assert fails(tmp_path, reference)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("olmoe", {"clip_qkv": 1.5}),  # mlx-lm has no such key
        ("nemotron", {"hidden_act": "gelu"}),  # it has the key, and never uses it
        ("deepseek_v3", {"num_experts_per_tok": 1}),  # it uses the key, and gets one value wrong
    ],
)
def test_a_refused_setting_is_named_and_would_be_wrong(family, settings, tmp_path, monkeypatch):
    reference = save_checkpoint(tmp_path, config_of(family, **settings))
    [(key, value)] = settings.items()
    with pytest.raises(MlxscoreError, match=f"{key} = {value}"):
        resolve(tmp_path)
    monkeypatch.setattr(architecture, "refuse_unread", lambda model, text, family: None)
    assert error_of(tmp_path, reference) > TOLERANCE


def test_minicpm3_needs_a_head_of_its_own(tmp_path, monkeypatch):
    reference = save_checkpoint(tmp_path, config_of("minicpm3"))
    assert not fails(tmp_path, reference)
    monkeypatch.setitem(FAMILIES, "minicpm3", replace(FAMILIES["minicpm3"], needs_head=False))
    assert fails(tmp_path, reference)
