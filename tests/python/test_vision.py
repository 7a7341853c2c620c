"""What the op table cannot show of detection and recurrent ops: layers, and bad input."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec
from paddle.vision import ops

import canela


def test_recurrent_layer_compiles_once():
    layer = paddle.nn.LSTM(3, 5, num_layers=2, direction="bidirect", dropout=0.5)
    layer.eval()
    compiled = canela.to_static(lambda x: layer(x)[0], [InputSpec([-1, -1, 3])], strict=True)
    with paddle.no_grad():
        for shape in ([2, 7, 3], [1, 1, 3]):
            x = paddle.randn(shape)
            expected = layer(x)[0].numpy()
            np.testing.assert_allclose(compiled(x).numpy(), expected, atol=1e-6)
    assert canela.explain(compiled).compilations == 1


@pytest.mark.parametrize(
    ("right", "count", "message"),
    [(3, 0, "less than the 1 boxes"), (3, -1, "negative count"), (np.inf, 1, "not finite")],
)
def test_roi_align_names_bad_boxes(right, count, message):
    compiled = canela.to_static(lambda *inputs: ops.roi_align(*inputs, 2), strict=True)
    boxes = paddle.to_tensor([[0, 0, right, 3]], "float32")
    with pytest.raises(canela.Error, match=message):
        compiled(paddle.ones([1, 1, 4, 4]), boxes, paddle.to_tensor([count], "int32"))
