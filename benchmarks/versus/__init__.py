"""Measures outrider beside llama.cpp. Run it with benchmarks/run.sh."""
