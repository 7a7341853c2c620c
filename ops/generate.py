"""Renders each template under `templates/` to the same path under an output folder."""

import argparse
from pathlib import Path

import jinja2

from ops.schema import load_ops

TEMPLATES = Path(__file__).parent / "templates"


def render(template: str) -> str:
    ops = load_ops()
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(
        ops=ops,
        primitives=[op for op in ops if op.is_primitive],
        composites=[op for op in ops if not op.is_primitive],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    for template in TEMPLATES.glob("*/**/*.j2"):
        relative = template.relative_to(TEMPLATES)
        target = output / relative.with_suffix("")
        text = render(relative.as_posix()).encode()
        # An untouched file keeps its time, and spares a rebuild.
        if not target.exists() or target.read_bytes() != text:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(text)


if __name__ == "__main__":
    main()
