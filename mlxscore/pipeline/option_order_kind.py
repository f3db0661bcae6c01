from mlxscore.plans import Kind
from mlxscore.report.option_order import html, summary
from mlxscore.studies.option_order import Design, analyze, plan

KIND = Kind(Design, plan, analyze, summary, html)
