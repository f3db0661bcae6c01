"""One subpackage per study: its design, its plan of prompts, and its analysis."""
