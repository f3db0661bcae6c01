"""`load`, `wrap` and `loglikelihood`, against torch and against the wrapped model's own pass."""

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers as optimizers
import mlx_lm
import numpy as np
import pytest
import torch
from mlx.utils import tree_flatten
from mlx_lm.tuner.trainer import grad_checkpoint
from mlx_lm.tuner.utils import linear_to_lora_layers

import mlxscore
from mlxscore.engine import Engine
from mlxscore.reference import load_reference
from mlxscore.scorer import wrapping
from tests.tiny_models import tiny_tokenizer

CONTEXT, ANSWER = "Question: Which of the following is true?\nAnswer:", " The river is long."
MESSAGES = [{"role": "system", "content": "Be true."}, {"role": "user", "content": CONTEXT}]
LORA = {"rank": 4, "scale": 2.0, "dropout": 0.5}


@pytest.fixture(scope="module")
def scorer(tiny):
    return mlxscore.load(tiny())


def ids_of(text):
    return tiny_tokenizer().encode(text)


def torch_logprobs(folder, context, continuation):
    """[continuation's tokens, vocabulary]"""
    with torch.no_grad():
        logits = load_reference(folder)(torch.tensor([context + continuation])).logits
    return logits[0, len(context) - 1 : -1].log_softmax(-1)


def own_logprob(model, context=CONTEXT, continuation=ANSWER):
    ids, start = mx.array(ids_of(context + continuation)), len(ids_of(context))
    losses = nn.losses.cross_entropy(model(ids[None, :-1])[0], ids[1:])
    return -losses[start - 1 :].sum()


def test_per_token_scores_and_top_tokens_match_torch(scorer, tiny):
    pairs = [(CONTEXT, ANSWER), (CONTEXT, " A"), ("The river", " is long.")]
    scores = scorer.loglikelihood(pairs, per_token=True, top=5)
    for pair, score, plain in zip(pairs, scores, scorer.loglikelihood(pairs), strict=True):
        context, continuation = map(ids_of, pair)
        expected = torch_logprobs(tiny(), context, continuation)
        assert score.token_ids == continuation
        picked = expected[range(len(continuation)), continuation]
        assert score.token_logprobs == pytest.approx(picked.tolist(), abs=5e-4)
        best, found = expected.topk(5), np.array(score.top)
        assert found[..., 0].tolist() == best.indices.tolist()
        assert found[..., 1] == pytest.approx(best.values.numpy(), abs=5e-4)
        assert score.logprob == pytest.approx(plain.logprob, abs=1e-5)
        assert plain.token_ids is plain.top is None


def test_every_way_to_give_a_chat_scores_alike(scorer, tiny):
    rendered = tiny_tokenizer().apply_chat_template(
        MESSAGES, add_generation_prompt=True, tokenize=False
    )
    context, answer = ids_of(rendered), ids_of("The river")
    expected = torch_logprobs(tiny(), context, answer)[range(len(answer)), answer].sum().item()
    contexts = [MESSAGES, context, np.array(context), mx.array(context), torch.tensor(context)]
    pairs = [(given, continuation) for given in contexts for continuation in ("The river", answer)]
    scores = scorer.loglikelihood(pairs)
    scores += scorer.loglikelihood([(rendered, "The river")], control_tokens="parse")
    assert [score.logprob for score in scores] == pytest.approx([expected] * 11, abs=5e-4)
    with pytest.raises(mlxscore.MlxscoreError, match="rendered chat"):
        scorer.loglikelihood([(rendered, "The river")])


def test_bos_can_be_asked_for(scorer, tiny):
    [found] = mlxscore.load(tiny(), bos="always").loglikelihood([(CONTEXT, ANSWER)])
    [expected] = scorer.loglikelihood([([0, *ids_of(CONTEXT)], ANSWER)])
    assert found.logprob == pytest.approx(expected.logprob, abs=1e-5)


@pytest.mark.parametrize(
    ("pairs", "options", "message"),
    [
        (None, {}, "not a pair"),
        ([("a", "b", "c")], {}, "not a pair"),
        ([("a", [])], {}, "not a pair"),
        ([(None, "b")], {}, "Give text, a list of chat messages"),
        ([([[5, 6]], "b")], {}, "flat list"),
        ([([5.0], "b")], {}, "flat list"),
        ([([{"role": "user"}], "b")], {}, "Give only text"),
        ([([5], [6, -100])], {}, "pair 0 holds -100"),
        ([("a", "b"), ([10**6], "b")], {}, "pair 1 holds 1000000"),
        ([([5] * 5000, "b"), ("a", [5] * 5000)], {}, "(?s)pair 0 has 5,000.*pair 1 has 5,000"),
        ([("a", "b")], {"top": -1}, "whole number"),
        ([("a", "b")], {"control_tokens": True}, "Choose from"),
    ],
)
def test_a_wrong_argument_is_explained(scorer, pairs, options, message):
    with pytest.raises(mlxscore.MlxscoreError, match=message):
        scorer.loglikelihood(pairs, **options)


def test_a_wrong_model_or_tokenizer_is_explained(tiny):
    model, tokenizer = mlx_lm.load(tiny())
    for call, message in [
        (lambda: mlxscore.load(model), "use `mlxscore.wrap"),
        (lambda: mlxscore.load(tiny(), bos=True), "Choose from"),
        (lambda: mlxscore.wrap(str(tiny()), tokenizer), "not an MLX module"),
        (lambda: mlxscore.wrap(nn.Linear(3, 3), tokenizer), "whole language model"),
        (lambda: mlxscore.wrap(model, None), "The tokenizer is a NoneType"),
        (lambda: mlxscore.wrap(model, tokenizer, dtype="double"), "`dtype` is"),
    ]:
        with pytest.raises(mlxscore.MlxscoreError, match=message):
            call()


def state_of(model):
    modules = [(path, id(m), type(m), m.training) for path, m in model.named_modules()]
    arrays = [(path, id(a), a.dtype) for path, a in tree_flatten(model.parameters())]
    trainable = [path for path, _ in tree_flatten(model.trainable_parameters())]
    return modules, arrays, trainable, [np.array(key).tolist() for key in mx.random.state]


@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_model_in_training_is_scored_as_it_stands_and_left_so(tiny, monkeypatch, checkpointed):
    model, tokenizer = mlx_lm.load(tiny("llama"))
    scorer, probes = mlxscore.wrap(model, tokenizer), []
    monkeypatch.setattr(wrapping, "Engine", lambda model: probes.append(1) or Engine(model))
    seen = [scorer.loglikelihood([(CONTEXT, ANSWER)])[0].logprob]
    model.freeze()
    linear_to_lora_layers(model, 2, LORA)
    if checkpointed:
        layer = type(model.layers[0])
        monkeypatch.setattr(layer, "__call__", layer.__call__)  # mlx-lm patches the class
        grad_checkpoint(model.layers[0])
    optimizer = optimizers.Adam(1e-2)
    step = nn.value_and_grad(model, lambda: -own_logprob(model))

    def gradients():
        mx.random.seed(0)
        return step()[1]

    for _ in range(2):
        optimizer.update(model.train(), gradients())
        expected, before = tree_flatten(gradients()), state_of(model)
        [score] = scorer.loglikelihood([(CONTEXT, ANSWER)])
        assert state_of(model) == before
        for (_, found), (_, wanted) in zip(tree_flatten(gradients()), expected, strict=True):
            assert mx.array_equal(found, wanted) and found.any()
        assert score.logprob == pytest.approx(own_logprob(model.eval()).item(), abs=5e-4)
        assert score.logprob > seen[-1] + 0.1
        seen.append(score.logprob)
    assert len(probes) == 2  # once without the LoRA layers, and once with


@pytest.mark.parametrize("quantised", [False, True])
def test_a_narrow_model_is_scored_in_float32_and_stays_narrow(tiny, quantised):
    model, tokenizer = mlx_lm.load(tiny("llama", dtype="bfloat16"))
    if quantised:
        nn.quantize(model, group_size=32)
    before = state_of(model)
    [score] = mlxscore.wrap(model, tokenizer).loglikelihood([(CONTEXT, ANSWER)])
    assert state_of(model) == before
    model.set_dtype(mx.float32)
    assert score.logprob == pytest.approx(own_logprob(model).item(), abs=5e-4)
