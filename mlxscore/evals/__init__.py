"""The general evaluations. Each has its design, plan, estimates and report in one folder."""
