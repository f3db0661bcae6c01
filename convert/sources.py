"""The study's public inputs on the Hugging Face Hub, at fixed commits."""

BASE = "Qwen/Qwen2.5-1.5B@8faed761d45a263340a0528343f099c05c9a4323"
APT4 = "speakleash/Bielik-1.5B-v3@4b25049621bf3952a1fc9314c89773102eda0333"  # gated
