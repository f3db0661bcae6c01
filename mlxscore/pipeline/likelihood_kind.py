from mlxscore.plans import Kind
from mlxscore.report.reference_likelihood import html, summary
from mlxscore.studies.reference_likelihood import QuickDesign, analyze, plan

KIND = Kind(QuickDesign, plan, analyze, summary, html)
