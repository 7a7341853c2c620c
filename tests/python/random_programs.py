"""Small Python programs from a seed, with branches, loops, state, views, writes and exceptions."""

import random
import re

TENSORS = ["a", "b", "c", "state.t", "items[-1]", "table['k']"]
HEAD = """\
def program(a, b, n, items):
    c = a * state.weight
    table = {'k': b}
"""


class Generator:
    """Every tensor stays a float64 matrix. Their shapes differ, so a program may well raise."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._pick = self._random.choice
        # One in three reads no data and has no effect, so that its Python can be skipped.
        self._is_pure = seed % 3 == 0

    def source(self):
        body = [line for _ in range(self._random.randint(1, 6)) for line in self._statement(2)]
        results = ", ".join(self._pick([self._tensor, self._value, self._number])() for _ in "xyz")
        return HEAD + "".join(f"    {line}\n" for line in [*body, f"return {results}"])

    def _form(self, forms, depth=0):
        parts = {
            "T": self._tensor,
            "V": lambda: self._value(depth - 1),
            "N": self._number,
            "I": self._integer,
            "S": self._slice,
        }
        return re.sub(r"\b[TVNIS]\b", lambda found: parts[found[0]](), self._pick(forms))

    def _tensor(self):
        return self._pick(TENSORS)

    def _integer(self):
        if self._random.random() < 0.5:
            return str(self._random.randint(-2, 3))
        return self._form(
            ["n", "T.shape[0]", "len(items)", "state.n", "(T.shape[1] // 2)", "(n - 2)"]
        )

    def _number(self):
        forms = ["I", "I", "0.5", "-1.25", "factor", "(I or 2)", "(I / 4)"]
        return self._form(forms + ([] if self._is_pure else ["round(float(T.sum()), 3)"]))

    def _slice(self):
        return self._form([":", ":", "I:", ":I", "I:I", "::2", "::-1", "I::-2", "1:"])

    def _value(self, depth=2):
        if depth <= 0:
            return self._tensor()
        forms = [
            *(
                "T",
                "(V + V)",
                "(V * N)",
                "(N - V)",
                "(V / 3)",
                "V.tanh()",
                "V.abs()",
                "(V @ V.t())",
            ),
            *("V[S]", "V[S, S]", "V[I].unsqueeze(0)", "V[:, I, ...].reshape([-1, 1])", "V.t()"),
            *("V.reshape([1, -1])", "V.flatten().unsqueeze(-1)", "V.detach()", "V.clone()"),
            *("V.contiguous()", "paddle.concat([V, V])", "V.sum(0, keepdim=True)", "V.flip([1])"),
            *("paddle.where(T > 0, V, V)", "paddle.full([2, 3], N, 'float64')", "V.cumsum(1)"),
            *(
                "paddle.ones_like(V)",
                "paddle.tril(V, I)",
                "V.clip(-1, 1)",
                "(lambda x: x.split([1, -1])[0] if len(x) else x)(V)",
            ),
            *("V.astype('float32').astype('float64')", "V.unbind()[0].unsqueeze(0)"),
            *("(lambda x: x[x > 0.1].reshape([1, -1]))(V.clone())", "V.tile([1, 2])"),
        ]
        return self._form(forms, depth)

    def _condition(self):
        forms = ["I > I", "T.shape == T.shape", "T is T", "n % 2", "T.is_contiguous()"]
        return self._form(forms + ([] if self._is_pure else ["T.sum() > 0.01", "(T > 0.01).any()"]))

    def _statement(self, depth):
        if depth and self._random.random() < 0.35:
            first, second = (self._block(depth - 1) for _ in "ab")
            return self._pick(
                [
                    [f"if {self._condition()}:", *first, "else:", *second],
                    [f"for i in range(min({self._integer()}, 3)):", *first],
                    [
                        "for i in range(2):",
                        *first,
                        f"    if {self._condition()}: break",
                        "else:",
                        *second,
                    ],
                    [f"for row in {self._tensor()}[:3]:", "    c = row[None] + 1"],
                    ["try:", *first, "except (ValueError, IndexError):", *second],
                    ["try:", *first, "finally:", *second],
                ]
            )
        forms = [
            *("a = V", "b = V", "c = V", "c = V", "table['k'] = V", "a, c = c, a", "c += N"),
            *(
                "T.scale_(N)",
                "T.tanh_()",
                "T[S] = N",
                "T[S, S] = N",
                "T[I] = V.sum(0).sum(0, keepdim=True).tile([3])",
            ),
            *("T[S].scale_(2.0)", "T[0] += 1", "T.add_(V * 1)", "T.zero_()", "T.t()[S] = N"),
            *(
                "c = c * 1; c[c > 0.1] = N",
                "c = c * 1; c.reshape_([-1, 1])",
                "c = a * 1; c[[0, -1]] = N",
            ),
            "c = paddle.ones([1, 1], 'float64'); paddle.tanh(V, out=c)",
        ]
        effects = [
            *("state.t = V", "state.n += 1", "items.append(V)", "log.append(N)", "items[0] = V"),
            *("paddle.assign(T * 2, b.clone())", "if I > 2: raise error"),
        ]
        return [self._form(forms + ([] if self._is_pure else effects), 3)]

    def _block(self, depth):
        lines = (line for _ in range(self._random.randint(1, 2)) for line in self._statement(depth))
        return [f"    {line}" for line in lines]
