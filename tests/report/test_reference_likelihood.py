import io
import re
from dataclasses import replace

import polars as pl
import pytest
from rich.console import Console

from mlxscore.evals import likelihood
from mlxscore.evals.likelihood.plan import design_from
from mlxscore.pipeline.kinds import kind_of
from mlxscore.plans import Evidence
from mlxscore.report import csv_bytes
from mlxscore.studies.reference_likelihood import analyze, html
from tests.studies.reference_likelihood.simulation import decide, organization, study

NAME = "<i>[b]$x"
MANIFEST = {
    "inputs": {NAME: "1" * 64},
    "registration": {"digest": "2" * 64, "commit": None},
    "exploratory": False,
    "notes": [NAME],
    "jobs": {},
    "versions": {"mlx": "0.32.5"},
    "device": "cpu",
}


def outputs(analysis):
    console = Console(width=200, file=io.StringIO())
    kind = kind_of(analysis.results["study"])
    console.print(kind.summary(analysis))
    shown, page = console.file.getvalue(), kind.html(analysis, MANIFEST)
    assert max(map(len, shown.splitlines())) <= 80
    assert "<i>" not in page and "<script" not in page
    return " ".join(shown.split()), " ".join(page.split())


def test_a_decided_study(tmp_path):
    analysis = decide(tmp_path, organization(0.05, NAME, noise=0))
    shown, page = outputs(analysis)
    assert f"{NAME} supported +0.0500 [+0.0500, +0.0500] 0.0200 3" in shown
    assert re.search(r'class="answer">H1 holds.*development window', page)
    assert ">SESOI</text>" in page and "in no git commit" in page
    assert re.search(r"Assumed thresholds.*<td>min_runs</td><td>3</td>", page)
    assert html(analysis, MANIFEST) == html(analysis, MANIFEST)


def test_every_output_reads_unregistered_until_the_sesoi_is_committed(tmp_path):
    analysis = analyze(*study(tmp_path, organization(0.05)))
    shown, page = outputs(analysis)
    assert "org unregistered – – unregistered unregistered" in shown
    assert "<td>–</td><td>–</td><td>unregistered</td><td>unregistered</td>" in page
    assert b"logprob_per_token,unregistered,unregistered,unregistered,,,,,,,,," in csv_bytes(
        analysis.tables["h1"]
    )
    assert "mlxscore sesoi" in shown and "mlxscore sesoi" in page
    assert ">SESOI</text>" not in page[page.index("run by run") :]


@pytest.mark.parametrize(
    ("runs", "sentence"),
    [
        (organization(), "H1 does not hold: in every organization,"),
        (organization(0.05, "qt") + organization(), "every one (qt: supported, org: bounded)."),
        (organization(noise=0.3), "The cap on K binds for org on log-probability per token"),
        (organization()[:-1], "H1 is not read. Check 5 fails for org."),
        (organization(runs=2), "H1 cannot be read. K is 3"),
    ],
)
def test_both_outputs_say_what_happened(tmp_path, runs, sentence):
    assert all(sentence in output for output in outputs(decide(tmp_path, runs)))


def test_a_study_with_nothing_scored_yet(tmp_path):
    design, evidence = study(tmp_path, organization())
    analysis = analyze(design, replace(evidence, tables={"runs": evidence.tables["runs"]}))
    assert all("4 of 4 runs are not fully scored" in output for output in outputs(analysis))


@pytest.mark.parametrize(("changes", "interval"), [(10, "[+0.5000, +0.5000]"), (9, "–")])
def test_the_likelihood_command(changes, interval):
    examples = pl.DataFrame({"id": range(changes), "change_id": range(changes)})
    scores = pl.concat(
        examples.with_columns(arm=pl.lit(arm), logprob=logprob, tokens=2)
        for arm, logprob in (("base", -3.0), (NAME, -2.0))
    )
    evidence = Evidence({"examples": examples, "scores": scores}, registered=False)
    shown, page = outputs(
        likelihood.analyze(design_from("model", "examples", {NAME: "path"}), evidence)
    )
    assert f"{NAME} -1.0000" in shown and f"+0.5000 {interval}" in shown
    assert "per token of -1.5000. The adapter, &lt;i&gt;[b]$x, differs from it by +0.5000" in page
