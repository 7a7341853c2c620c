"""The Paddle plugin: tracing, cutting a program around ops that Canela lacks, and calling it."""
