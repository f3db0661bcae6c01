"""Multiple choice under every option order: what `mlxscore score` runs."""

from mlxscore.evals.choice.analysis import analyze
from mlxscore.evals.choice.close_calls import close_calls
from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.growth import CHANGEABLE, grow
from mlxscore.evals.choice.plan import plan
from mlxscore.evals.choice.report.document import html
from mlxscore.evals.choice.report.overview import summary
from mlxscore.plans import Kind

KIND = Kind(Design, plan, analyze, summary, html, grow, CHANGEABLE, close_calls=close_calls)
