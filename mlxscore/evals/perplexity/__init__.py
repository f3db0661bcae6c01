"""The perplexity of texts, and models' divergence on them: what `mlxscore perplexity` runs."""

from mlxscore.evals.perplexity.analysis import analyze
from mlxscore.evals.perplexity.plan import Design, grow, plan
from mlxscore.evals.perplexity.report import html, summary
from mlxscore.plans import Kind

KIND = Kind(Design, plan, analyze, summary, html, grow)
