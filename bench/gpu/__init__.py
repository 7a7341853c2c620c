"""Packs the checks and timings that need a GPU, and runs them where there is one."""
