import os
from pathlib import Path

# Tests leave the user's own cache alone.
os.environ.setdefault("CANELA_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "test-cache"))
