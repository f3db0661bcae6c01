"""The likelihood of references under a model and its adapters: what `mlxscore likelihood` runs."""

from mlxscore.evals.likelihood.analysis import analyze
from mlxscore.evals.likelihood.plan import Design, grow, plan
from mlxscore.evals.likelihood.report import html, summary
from mlxscore.plans import Kind

KIND = Kind(Design, plan, analyze, summary, html, grow)
