"""KL divergence between a teacher's and a student's softened predictions."""

import paddle
import paddle.nn.functional as F
from base import make_test

TEMPERATURE = 4.0


class LayerCase(paddle.nn.Layer):
    def forward(self, student, teacher):
        log_student = F.log_softmax(student / TEMPERATURE, axis=-1)
        log_teacher = F.log_softmax(teacher / TEMPERATURE, axis=-1)
        divergence = (log_teacher.exp() * (log_teacher - log_student)).sum(axis=-1)
        return divergence.mean() * TEMPERATURE**2


TestLayer = make_test(
    LayerCase,
    lambda: [paddle.randn([256, 1000]) * 4, paddle.randn([256, 1000]) * 4],
    specs=[[-1, -1], [-1, -1]],
    atol=1e-4,
)
