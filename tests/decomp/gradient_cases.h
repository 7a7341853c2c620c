// Programs that between them use every gradient rule.
#pragma once

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "decomp/autodiff/differentiate.h"
#include "decomp/vocabulary.h"
#include "ir/interpreter/scalar_eval.h"

namespace canela::test {

struct GradientCase {
  std::string name;
  /// Text IR, without the version. Floating-point inputs get numbers from 0.1 to 0.9.
  std::string text;
};

inline std::vector<GradientCase> gradient_cases() {
  const std::string xy = "input %x: float64[n, 3] input %y: float64[n, 3] ";
  const std::string signs = "%c = full(shape=[], value=0.5, dtype=float64) %s = subtract(%x, %c) ";
  const std::string image = "input %x: float64[n, 2, h, 6] ";
  const auto of_each = [](const std::string& ops, const std::string& operands) {
    std::string text;
    std::string results;
    for (std::size_t at = 0; at < ops.size();) {
      const std::size_t end = std::min(ops.find(' ', at), ops.size());
      text += fmt::format("%r{} = {}({}) ", at, ops.substr(at, end - at), operands);
      results += fmt::format("{}%r{}", at == 0 ? "" : ", ", at);
      at = end + 1;
    }
    return text + "return " + results;
  };
  const auto convolution = [&](const std::string& op, const std::string& filter,
                               const std::string& attributes) {
    return fmt::format("{} input %w: float64[{}] %y = {}(%x, %w, {}) return %y", image, filter, op,
                       attributes);
  };
  const auto pool = [&](const std::string& attributes) {
    return fmt::format(R"({0} %a = pool2d(%x, pooling_type="max", {1})
                          %b = pool2d(%x, pooling_type="avg", {1}) return %a, %b)",
                       image, attributes);
  };
  const auto resize = [&](const std::string& method, const std::string& attributes) {
    return fmt::format(R"({} %y = interpolate(%x, _, [], _, interp_method="{}", {}) return %y)",
                       image, method, attributes);
  };
  const auto scatter = [](const std::string& mode, const std::string& rows) {
    return fmt::format(R"(input %x: float64[2, 4, n] input %u: float64[2, 3, n]
        %i = assign_value(shape=[3], dtype=int64, values=[{}])
        %y = prim.scatter(%x, %i, %u, mode="{}") return %y)",
                       rows, mode);
  };
  return {
      {"unary",
       xy + of_each("prim.neg prim.sqrt prim.exp prim.expm1 prim.log prim.log1p prim.sigmoid "
                    "prim.erf prim.floor prim.ceil prim.trunc prim.rint",
                    "%x")},
      {"angles", xy + of_each("prim.sin prim.cos prim.tan prim.asin prim.acos prim.sinh prim.cosh "
                              "prim.tanh",
                              "%x")},
      {"binary", xy + of_each("prim.add prim.sub prim.mul prim.div prim.rem prim.pow prim.atan2 "
                              "prim.max prim.min",
                              "%x, %y")},
      {"signs", xy + signs + R"(%a = prim.abs(%s) %b = prim.copysign(%y, %s) %p = prim.lt(%x, %y)
          %d = prim.select(%p, %s, %y) %t = prim.le(%x, %x)
          %e = prim.check(%d, %t, message="no", limit=0) return %a, %b, %e)"},
      {"activations", xy + signs +
                          of_each("relu relu6 leaky_relu elu celu selu gelu softplus hardswish "
                                  "hardsigmoid hardtanh logsigmoid silu mish",
                                  "%s")},
      {"special", xy + signs + of_each("asinh atanh erfinv lgamma digamma i0 i0e i1 i1e", "%s")},
      {"powers", xy + R"(%a = pow(%x, y=0.5) %b = pow(%x, y=-2) %c = pow(%x, y=2.7) %d = rsqrt(%x)
          %e = acosh(%b) %f = clip(%x, min=0.3, max=0.6) return %a, %b, %c, %d, %e, %f)"},
      {"broadcast", R"(input %x: float64[n, 1] input %y: float64[3] input %z: float64[]
          %a = multiply(%x, %y) %b = divide(%a, %z) return %b)"},
      {"open_broadcast",
       R"(input %x: float64[one, 3] input %y: float64[n, 3] input %z: float64[m, 3]
          %shape = shape(%y) %a = expand(%x, shape=%shape) %b = expand(%z, shape=%shape)
          %c = multiply(%a, %b) return %c)"},
      {"movement", R"(input %x: float64[n, 6] input %y: float64[n, 2]
          %a = concat([%x, %y], axis=1) %b = reshape(%a, shape=[-1, 2, 4]) %c = transpose(%b, perm=[2, 0, 1])
          [%p, %q, %r] = split(%c, sections=[1, 2, 1]) %d = multiply(%p, %r) %e = flip(%q, axis=[1])
          return %d, %e, %p)"},
      {"slices", R"(input %x: float64[h, 7]
          %a = strided_slice(%x, axes=[0, 1], starts=[1, 6], ends=[100, 0], strides=[2, -3])
          %b = strided_slice(%x, axes=[0], starts=[1], ends=[1000], strides=[70])
          %c = slice(%x, axes=[0, 1], starts=[1, 2], ends=[-1, 5])
          %d = slice(%x, axes=[1], starts=[1], ends=[4]) %e = slice(%x, axes=[1], starts=[3], ends=[7])
          return %a, %b, %c, %d, %e)"},
      {"windows", R"(input %x: float64[h, 7]
          %a = prim.window(%x, axes=[0, 1], starts=[-1, 1], steps=[1, 2], counts=[h, 3], dilations=[2, 1], sizes=[2, 3], fill=0.5)
          %b = prim.window(%x, axes=[1], starts=[-3], steps=[2], counts=[h], dilations=[1], sizes=[1], fill=0)
          return %a, %b)"},
      {"gathers",
       R"(input %x: float64[n, 4, 3] %i = assign_value(shape=[5], dtype=int64, values=[1, 3, 1, 0, -1])
          %a = gather(%x, %i, axis=1) _, %j = argsort(%x, axis=2) %b = take_along_axis(%x, %j, axis=2)
          %k = flip(%i, axis=[0]) %c = gather(%x, %k, axis=1) %d = multiply(%a, %c)
          return %a, %b, %d)"},
      {"reductions", "input %x: float64[n, 3, 2] " +
                         of_each("prim.reduce_sum prim.reduce_prod prim.reduce_max prim.reduce_min",
                                 "%x, axes=[0, 2]")},
      {"row_functions",
       xy + of_each("softmax log_softmax p_norm cumsum logcumsumexp", "%x, axis=-1")},
      {"matmul",
       R"(input %x: float64[n, 2, 3] input %w: float64[3, 4] input %v: float64[4] input %b: float64[n, 2, 4]
          %a = matmul(%x, %w) %c = matmul(%a, %v) %d = matmul(%a, %b, transpose_y=true) return %c, %d)"},
      {"scatter_set", scatter("set", "3, 9, 0")},
      {"scatter_add", scatter("add", "3, -1, 3")},
      {"scatter_mul", scatter("mul", "3, 0, 3")},
      {"scatter_max", scatter("max", "3, 0, 3")},
      {"scans",
       R"(input %x: float64[2, h, 2] %a = prim.scan(%x, mode="add") %b = prim.scan(%x, mode="mul")
          %c = prim.scan(%x, mode="max") %d = prim.scan(%x, mode="min") return %a, %b, %c, %d)"},
      {"observed_size",
       xy + R"(%m = less_than(%x, %y) %p = multiply(%x, %y) %a = masked_select(%p, %m)
          %b = sin(%a) %c = mean(%b) return %b, %c)"},
      {"layer_norm", R"(input %x: float64[n, 4] input %w: float64[4] input %b: float64[4]
          %y = layer_norm(%x, %w, %b) return %y)"},
      {"batch_norm",
       image +
           R"(input %w: float64[2] input %b: float64[2] %m = full(shape=[2], value=1, dtype=float64)
          %y = batch_norm(%x, %m, %m, %w, %b, is_test=false) return %y)"},
      {"group_norm", R"(input %x: float64[n, 4, 3] input %w: float64[4] input %b: float64[4]
          %y = group_norm(%x, %w, %b, groups=2) %z = instance_norm(%x, _, %b) return %y, %z)"},
      {"cross_entropy",
       R"(input %x: float64[3, 4] %t = assign_value(shape=[3, 1], dtype=int64, values=[2, -100, 0])
          _, %y = cross_entropy_with_softmax(%x, %t) return %y)"},
      {"dropout", xy + R"(%k = full(shape=[], value=7, dtype=int64)
          %a = dropout(%x, _, %k, p=0.4, is_test=false, mode="upscale_in_train") %b = multiply(%a, %a) return %b)"},
      {"conv", convolution("conv2d", "3, 2, 3, 3", "paddings=[1, 1]")},
      {"conv_strided",
       convolution("conv2d", "3, 2, 3, 2", "strides=[2, 3], paddings=[1, 0, 2, 1]")},
      {"conv_dilated", convolution("conv2d", "2, 2, 2, 3", "strides=[2, 1], dilations=[3, 2]")},
      {"conv_pointwise", convolution("conv2d", "3, 2, 1, 1", "strides=[2, 2]")},
      {"conv_depthwise", convolution("conv2d", "4, 1, 3, 3",
                                     R"(groups=2, strides=[2, 2], padding_algorithm="SAME")")},
      {"conv_transposed", convolution("conv2d_transpose", "2, 2, 3, 2",
                                      "strides=[2, 3], paddings=[1, 0], output_padding=[1, 2]")},
      {"pool_overlapping",
       pool("kernel_size=[3, 3], strides=[2, 2], paddings=[1, 1], ceil_mode=true")},
      {"pool_sparse", pool("kernel_size=[2, 2], strides=[3, 1], paddings=[0, 0]")},
      {"pool_same",
       pool(R"(kernel_size=[3, 4], strides=[2, 3], paddings=[0, 0], padding_algorithm="SAME")")},
      {"pool_adaptive", pool("kernel_size=[2, 4], strides=[1, 1], paddings=[0, 0], adaptive=true")},
      {"nearest", resize("nearest", "out_h=7, out_w=4, align_corners=false")},
      {"bilinear", resize("bilinear", "scale=[2, 3], align_corners=false, align_mode=0")},
      {"bilinear_corners", resize("bilinear", "out_h=3, out_w=13, align_corners=true")},
      {"bicubic", resize("bicubic", "out_h=8, out_w=5, align_corners=false")},
  };
}

/// The size "one" is 1 and "h" is `n + 3`. Any other is n.
inline std::vector<Tensor> gradient_inputs(const ir::Graph& graph, std::int64_t n) {
  std::mt19937 random(n);
  std::vector<Tensor> inputs;
  for (const auto& [name, type] : graph.signature().inputs) {
    ir::Ints shape;
    for (const ir::Dim& size : type.shape) {
      const std::string symbol = size.str();
      shape.push_back(
          size.as_constant().value_or(symbol == "one" ? 1 : n + (symbol == "h" ? 3 : 0)));
    }
    const Tensor& input = inputs.emplace_back(ir::make_literal(type.dtype, shape));
    for (std::int64_t i = 0; i < input.numel(); ++i) {
      ir::store(input, i, 0.1 + (0.8 * std::generate_canonical<double, 53>(random)));
    }
  }
  return inputs;
}

/// A cotangent whose elements all differ: cos(0), cos(1), ...
inline ir::Value uneven_like(ir::Value x) {
  using namespace decomp;
  return as(reshaped(prim::cos(as(prim::iota(x.graph(), x.numel()), f64)), x.shape()), x.dtype());
}

}  // namespace canela::test
