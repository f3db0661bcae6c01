"""Does scoring under every option order change a decision about the gap between two languages?"""

from mlxscore.studies.option_order.analysis import analyze
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.plan import plan
from mlxscore.studies.option_order.quick import quick_design

__all__ = ["Design", "analyze", "plan", "quick_design"]
