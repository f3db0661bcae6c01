from mlxscore.plans import Kind
from mlxscore.report.reference_likelihood import html, summary
from mlxscore.studies.reference_likelihood import Design, analyze, plan

KIND = Kind(Design, plan, analyze, summary, html)
