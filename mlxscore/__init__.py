"""Exact, fast log-likelihood scoring on MLX, under every option order."""
