"""mlx-lm computes what transformers does, or the model is refused."""

import pytest
from safetensors.torch import load_file, save_file

from mlxscore.checkpoints import resolve
from mlxscore.errors import MlxscoreError
from mlxscore.reference import load_reference
from tests.checkpoints.helpers import IDS, TOLERANCE, distance, distance_from_torch, edited, load


def rope(kind="default", **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **settings}}


ORIGINAL = {"original_max_position_embeddings": 64}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}


@pytest.mark.parametrize("family", ["qwen2", "llama", "qwen3", "gemma3_text", "gpt2"])
def test_a_bfloat16_checkpoint_matches_torch_in_float32(tiny, family):
    assert distance_from_torch(tiny(family, dtype="bfloat16")) < TOLERANCE


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", rope("linear", factor=2.0)),
        ("llama", rope("llama3", factor=8.0, low_freq_factor=1, high_freq_factor=4, **ORIGINAL)),
        ("qwen2", rope("yarn", factor=64.0, mscale=0.5, **ORIGINAL)),
        ("phi3", rope(partial_rotary_factor=0.5)),
        ("qwen3_moe", EXPERTS | {"head_dim": 64}),
        ("gemma", {"head_dim": 64}),
        ("starcoder2", {}),
        ("gpt_bigcode", {"n_inner": 160}),
        (
            "gpt_neox",
            rope(partial_rotary_factor=0.5) | {"num_key_value_heads": 2, "intermediate_size": 512},
        ),
    ],
)
def test_other_ropes_and_activations_match_torch(tiny, family, options):
    assert distance_from_torch(tiny(family, **options)) < 1e-4  # the two GELUs differ by 1e-3


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("llama", {"rope_theta": 300.0, "rope_scaling": {"type": "linear", "factor": 2.0}}),
        ("qwen2", {}),  # the default theta is 1e4 in transformers and 1e6 in mlx-lm
        ("qwen2", {"rope_theta": 300.0, "sliding_window": 4, "use_sliding_window": False}),
        ("llama", {"sliding_window": 4}),
        ("gemma3_text", {"sliding_window_pattern": 2, "rope_local_base_freq": 90.0}),
    ],
)
def test_a_transformers_4_config_matches_torch(tiny, tmp_path, family, changes):
    folder = edited(tiny(family), tmp_path, ["rope_parameters", "layer_types"], **changes)
    assert resolve(folder).context_length == 4096
    assert distance_from_torch(folder) < TOLERANCE


def test_an_absent_tie_flag_means_what_it_does_to_transformers(tiny, tmp_path):
    assert distance_from_torch(edited(tiny("llama"), tmp_path, ["tie_word_embeddings"])) < TOLERANCE


def test_a_head_of_its_own_outranks_the_tie_flag(tiny, tmp_path):
    assert (
        distance_from_torch(edited(tiny("llama"), tmp_path, tie_word_embeddings=True)) < TOLERANCE
    )


def test_an_untied_model_without_a_head_is_refused(tiny, tmp_path):
    with pytest.raises(MlxscoreError, match=r"lm_head\.weight is missing"):
        resolve(edited(tiny("qwen2"), tmp_path, tie_word_embeddings=False))


@pytest.mark.parametrize("keep_embedding", [True, False])
@pytest.mark.parametrize(
    ("family", "embedding"),
    [("qwen2", "model.embed_tokens.weight"), ("gpt2", "transformer.wte.weight")],
)
def test_a_tied_matrix_may_be_stored_as_the_head(tiny, tmp_path, family, embedding, keep_embedding):
    folder = edited(tiny(family), tmp_path)
    tensors = load_file(tiny(family) / "model.safetensors")
    tensors["lm_head.weight"] = tensors[embedding].clone()
    if not keep_embedding:
        del tensors[embedding]
    save_file(tensors, folder / "model.safetensors")
    model = load(folder)
    assert "lm_head" not in model
    assert distance(model, load_reference(tiny(family))) < TOLERANCE


def test_every_row_is_in_the_softmax_even_without_a_token(tiny):
    folder = tiny("qwen2", vocab_size=512)
    assert resolve(folder).vocabulary_rows == 512
    assert distance_from_torch(folder) < TOLERANCE


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("mistral", {"sliding_window": 16}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 16, "max_window_layers": 1}),
        ("gemma2", {"sliding_window": 16, "head_dim": 64}),
        (
            "phi3",
            rope("longrope", short_factor=[1.5] * 32, long_factor=[3.0] * 32)
            | {"original_max_position_embeddings": 16},
        ),
    ],
)
def test_the_context_goes_on_past_a_window_or_the_original_length(tiny, family, options):
    folder = tiny(family, **options)
    model, reference = load(folder), load_reference(folder)
    assert resolve(folder).context_length == 4096
    assert distance(model, reference, IDS[:, :16]) < TOLERANCE
    assert distance(model, reference, IDS[:, :17]) < TOLERANCE


@pytest.mark.parametrize(
    ("family", "changes", "cause"),
    [
        ("llama", {"hidden_act": "relu"}, "hidden_act = relu"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("gemma3_text", {"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        ("gemma3_text", {"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
        ("qwen2", {"is_causal": False}, "is_causal = False"),
        ("qwen2", {"model_type": "bert"}, "no language model of type 'bert'"),
        ("qwen2", {"quantization_config": {"quant_method": "gptq"}}, "quantised with gptq"),
        ("qwen2", {"hidden_size": "wide"}, "not a valid config"),
        ("llama", {"num_hidden_layers": 1}, r"model\.layers\.1\..* would be ignored"),
        ("llama", {"intermediate_size": 64}, r"down_proj\.weight has shape \(128, 160\)"),
    ],
)
def test_what_would_score_wrongly_is_refused_by_name(tiny, tmp_path, family, changes, cause):
    with pytest.raises(MlxscoreError, match=cause):
        resolve(edited(tiny(family), tmp_path, **changes))


def test_sliding_layers_that_mlx_lm_would_place_otherwise_are_refused(tiny):
    kinds = ["full_attention", "sliding_attention"] * 2  # its class ends each period on a full one
    with pytest.raises(MlxscoreError, match="layer_types"):
        resolve(tiny("cohere2", head_dim=64, num_hidden_layers=4, layer_types=kinds))


def test_code_in_a_checkpoint_never_runs(tiny, tmp_path):
    folder = edited(tiny(), tmp_path, auto_map={"AutoConfig": "custom.Config"})
    (folder / "custom.py").write_text("raise SystemExit")
    assert distance(load(folder), load_reference(tiny())) < TOLERANCE
    with pytest.raises(MlxscoreError, match="runs no code"):
        resolve(edited(folder, tmp_path / "again", model_file="custom.py"))


def test_distilgpt2_matches_torch():
    checkpoint = resolve("distilbert/distilgpt2")
    assert (checkpoint.context_length, checkpoint.revision) == (1024, checkpoint.folder.name)
    assert distance(load(checkpoint.folder), load_reference(checkpoint.folder), IDS[:, :4]) < 5e-4
