"""Do a project's references favour the adapter that was trained on its own half?"""

from mlxscore.plans import Kind
from mlxscore.studies.reference_likelihood.analysis import analyze
from mlxscore.studies.reference_likelihood.anchor import sesoi as sesoi
from mlxscore.studies.reference_likelihood.design import Design as Design
from mlxscore.studies.reference_likelihood.jobs import plan
from mlxscore.studies.reference_likelihood.report import html, summary

KIND = Kind(Design, plan, analyze, summary, html)
