"""Does scoring under every option order change a decision about the gap between two languages?"""

from mlxscore.plans import Kind
from mlxscore.studies.option_order.analysis import analyze, close_calls
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.published import plan
from mlxscore.studies.option_order.report import html, summary

KIND = Kind(Design, plan, analyze, summary, html, trial=Design.trial, close_calls=close_calls)
