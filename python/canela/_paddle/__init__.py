"""The Paddle plugin, a lazy tracer. "Capture" in docs/architecture.md maps its modules."""
