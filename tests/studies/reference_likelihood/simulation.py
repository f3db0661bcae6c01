"""Result files with a known truth, and the way from them to an analysis."""

import json
from dataclasses import replace

import numpy as np

from mlxscore.plans import Evidence
from mlxscore.studies.reference_likelihood import Design, analyze, plan, sesoi

GAIN = 0.4  # of an adapter over the base, per token
MATCHES = {"base": 0.1, "own": 0.3, "sibling": 0.3}  # so the SESOI is near 0.02


def result(
    split, effect=0.0, *, organization="org", planted=0, examples=80, noise=0.01, seeds=(1,)
):
    """One run's content. Changes have two examples, and `split` seeds their way into halves."""
    rng = np.random.default_rng([split, round(100 * planted), *organization.encode()])
    changes = rng.permutation(examples // 2).reshape(2, -1)
    results = {}
    for half, in_half in zip("ab", changes, strict=True):
        ids = np.sort(np.concatenate([2 * in_half, 2 * in_half + 1]))
        name = f"{organization}-{half}"
        arms = {f"base|{name}": ("base", 0)}
        for trained in "ab":
            kind = ("own", GAIN) if trained == half else ("sibling", GAIN - effect)
            arms |= {f"adapter:{organization}-{trained}|{name}|s{seed}": kind for seed in seeds}
        for key, (kind, gain) in arms.items():
            per_token = gain - 2 - ids % 7 / 10 + noise * rng.standard_normal(len(ids))
            matches = np.arange(len(ids)) < MATCHES[kind] * len(ids) - 0.5
            results[key] = [
                row(id, value, match)
                for id, value, match in zip(ids.tolist(), per_token.tolist(), matches, strict=True)
            ]
    plant = f"-plant{planted}" if planted else ""
    corpora = {
        f"{organization}-{half}": {"source": f"train -> dev windows under /p{split}{plant}/{half}"}
        for half in "ab"
    }
    return {"bootstrap_seed": 7, "corpora": corpora, "results": results}


def row(id, per_token, match):
    tokens = 5 + id % 11
    return {
        "id": f"e{id}",
        "change_id": f"c{id // 2}",
        "exact_match": float(match),
        "logprob": per_token * tokens,
        "tokens": tokens,
        "logprob_per_token": per_token,
    }


def rows_of(content, kind):
    """The rows of the `base`, `own` or `sibling` arms."""
    for key, rows in content["results"].items():
        trained, evaluated, *_ = key.removeprefix("adapter:").split("|")
        if kind == ("base" if trained == "base" else "own" if trained == evaluated else "sibling"):
            yield from rows


def organization(effect=0.0, name="org", runs=3, **options):
    """Pilot runs and one planted run, each as (what the design says, content)."""
    pilots = [
        (
            {"name": f"{name}-{split}", "organization": name, "pilot": True},
            result(split, effect, organization=name, **options),
        )
        for split in range(runs)
    ]
    planted = result(0, 0.3, organization=name, planted=0.5)
    return [*pilots, ({"name": f"{name}-planted", "organization": name}, planted)]


def study(folder, runs, development_runs="first_k", **thresholds):
    """The design and evidence of these runs. K is 3 unless the thresholds say otherwise."""
    entries = []
    for index, (entry, content) in enumerate(runs):
        (folder / f"{index}.json").write_text(json.dumps(content))
        entries.append(entry | {"results": f"{index}.json"})
    limits = {"min_runs": 3, "max_runs": 3} | thresholds
    design = Design(
        runs=entries,
        development_runs=development_runs,
        intervals={"draws": 1000},
        thresholds={name: {"value": value, "origin": "assumed"} for name, value in limits.items()},
    )
    return design, Evidence(plan(design, folder).tables, registered=True)


def decide(folder, runs, **thresholds):
    """The analysis once the SESOI is committed."""
    design, evidence = study(folder, runs, **thresholds)
    return analyze(design, replace(evidence, sesoi=json.loads(json.dumps(sesoi(design, evidence)))))
