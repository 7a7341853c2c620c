# Matrix products. Operands have one dtype. The rules are in decomp/rules/products.cc.

matmul:
  doc: >-
    The matrix product over the last two axes; the others broadcast. A 1-D operand is a vector, and
    is not transposed. int8 gives int32. If x is floating-point, y is cast to its dtype.
  operands: [x, y]
  attributes: {transpose_x: &off {type: bool, default: false}, transpose_y: *off}
  legacy: {names: [matmul_v2], transpose_x: trans_x, transpose_y: trans_y, only: {head_number: 1}}
linear:
  doc: "`matmul(x, weight) + bias`, for a weight of shape [inputs, outputs] or its transpose."
  operands: [x, weight, "bias?"]
  attributes: {transpose_weight: *off}
  paddle: [linear_v2]
bmm: {doc: The products of two equally long batches of matrices., operands: [x, y]}
mv: {doc: The product of a matrix and a vector., operands: [x, vec]}
dot: {doc: "The inner product of two vectors, or of each row of two matrices.", operands: [x, y]}
addmm:
  doc: "`beta * input + alpha * matmul(x, y)`, for matrices."
  operands: [input, x, y]
  attributes: &factors {beta: &one {type: float, default: 1}, alpha: *one}
  inplace: {out: input}
baddbmm:
  doc: "`beta * input + alpha * bmm(x, y)`."
  operands: [input, x, y]
  attributes: *factors
  inplace: {out: input}
einsum:
  doc: Einstein summation, as in NumPy. The operands are multiplied from left to right.
  operands: [xs*]
  attributes: {equation: string}
  legacy: {xs: Operands}
multi_dot:
  doc: The product of a chain of matrices, in the cheapest order. The ends may be vectors.
  operands: [x*]
matrix_power:
  doc: The product of `n` copies of a square matrix, for n of at least 0.
  operands: [x]
  attributes: {n: int}
bilinear:
  doc: "`out[b, k] = x[b] * weight[k] * y[b] + bias[0, k]`, for rows of x and y."
  operands: [x, y, weight, "bias?"]
  legacy: [bilinear_tensor_product]
kron: {doc: The Kronecker product., operands: [x, y], arithmetic: promoted}
cross:
  doc: The cross product along an axis of size 3. As in Paddle, an `axis` of 9 means the first such.
  operands: [x, y]
  attributes: {axis: {type: int, default: 9}}
  arithmetic: promoted
  legacy: {axis: dim}
