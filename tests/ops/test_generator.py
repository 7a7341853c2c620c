import pytest

from ops.generate import REFERENCE, render_reference
from ops.schema import DefinitionError, load_ops


def test_the_reference_page_is_current():
    current = REFERENCE.read_text(encoding="utf-8") == render_reference()
    assert current, "run `python -m ops.generate --reference`"


def test_reads_slots_and_attributes(tmp_path):
    (tmp_path / "group.yaml").write_text(
        "f: {doc: F., operands: [x, 'y?', zs*], attributes: {n: {type: int, tensor: true}}}"
    )
    [op] = load_ops(tmp_path)
    assert [slot.arity for slot in op.operands] == ["one", "optional", "variadic"]
    assert op.tensor_slot(op.attributes[0]) == 3
    assert op.paddle == ["f"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f: {operands: [x]}", "doc"),
        ("f: {doc: F., operand: [x]}", "unknown keys"),
        ("f: {doc: F., attributes: {n: integer}}", "unknown type integer"),
        ("f: {doc: F., attributes: {n: {type: int, defualt: 1}}}", "defualt"),
        ("f: {doc: F., attributes: {n: {type: string, tensor: true}}}", "cannot be a tensor"),
        ("f: {doc: F., operands: [x], inplace: {out: y}}", "'y'"),
        ("f: {doc: F.}\nf: {doc: G.}", "defined twice"),
    ],
)
def test_refuses_a_bad_definition(text, message, tmp_path):
    (tmp_path / "group.yaml").write_text(text)
    with pytest.raises(DefinitionError, match=rf"group\.yaml: op f: .*{message}"):
        load_ops(tmp_path)
