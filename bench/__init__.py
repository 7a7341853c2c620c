"""Checks Canela's results against Paddle's and times both. See docs/benchmarks.md."""
