#include "tests/fuzz/gradient_check.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "decomp/decompose.h"
#include "ir/graph_copier.h"
#include "ir/interpreter/interpreter.h"
#include "ir/prim.gen.h"
#include "tests/decomp/gradient_cases.h"
#include "tests/fuzz/guarded_call.h"

namespace canela::fuzz {
namespace {

// The gradients, and then the cotangents of the floating-point outputs.
std::vector<Tensor> interpreted_gradients(const ir::Graph& program,
                                          const std::vector<Tensor>& inputs,
                                          const std::vector<std::size_t>& differentiated) {
  const auto graph = decomp::decompose(program, {.example = inputs, .general_broadcasts = true});
  ir::Values outputs = graph->outputs();
  std::erase_if(outputs, [](ir::Value output) { return !ir::is_float(output.dtype()); });
  ir::Values cotangents(outputs.size());
  std::ranges::transform(outputs, cotangents.begin(), test::uneven_like);
  ir::Values targets;
  targets.reserve(differentiated.size());
  for (const std::size_t input : differentiated) targets.push_back(graph->inputs()[input]);
  ir::Values results = decomp::gradients(outputs, cotangents, targets);
  results.insert(results.end(), cotangents.begin(), cotangents.end());
  graph->set_outputs(std::move(results));
  return ir::interpret(*graph, inputs);
}

void require_near(const Tensor& actual, const Tensor& expected, double tolerance,
                  std::size_t input) {
  if (ir::type_of(actual) != ir::type_of(expected)) fail("input {}: wrong type", input);
  const auto at = [](const Tensor& x, std::int64_t i) { return ir::as_double(ir::load(x, i)); };
  double largest = 1;
  for (std::int64_t i = 0; i < expected.numel(); ++i) {
    if (std::isfinite(at(expected, i))) largest = std::max(largest, std::abs(at(expected, i)));
  }
  for (std::int64_t i = 0; i < expected.numel(); ++i) {
    const double error = std::abs(at(actual, i) - at(expected, i));
    if (!std::isfinite(at(expected, i)) || error <= tolerance * largest) continue;
    fail("the gradient of input {}: element {} is {}, not {}", input, i, at(actual, i),
         at(expected, i));
  }
}

// Each floating-point element times a random factor from `least` to 1.
std::vector<Tensor> shrunk(std::vector<Tensor> inputs, double least, std::mt19937& random) {
  std::uniform_real_distribution<double> factor(least, 1);
  for (Tensor& input : inputs) {
    if (!ir::is_float(input.dtype())) continue;
    const Tensor whole = std::exchange(input, Tensor::empty(input.dtype(), input.shape()));
    for (std::int64_t i = 0; i < whole.numel(); ++i)
      ir::store(input, i, ir::as_double(ir::load(whole, i)) * factor(random));
  }
  return inputs;
}

// Whole numbers often meet exactly at the kink of a min, a max or an abs, where rounding alone
// would pick the gradient.
std::vector<std::vector<Tensor>> without_ties(std::vector<std::vector<Tensor>> calls) {
  std::mt19937 random(calls.size());
  for (std::vector<Tensor>& inputs : calls) inputs = shrunk(inputs, 0.9, random);
  return calls;
}

std::vector<std::size_t> float_inputs(const ir::Graph& program) {
  std::vector<std::size_t> positions;
  for (const ir::Value input : program.inputs()) {
    if (ir::is_float(input.dtype())) positions.push_back(input.input_position().value());
  }
  return positions;
}

// Whether the interpreter fails the check against itself once the inputs move by the last bit of a
// float32, as with the cosine of a large sum.
bool is_ill_conditioned(const ir::Graph& program, const std::vector<std::vector<Tensor>>& calls,
                        double tolerance) {
  std::mt19937 random(calls.size());
  const std::vector<std::size_t> wanted = float_inputs(program);
  return std::ranges::any_of(calls, [&](const std::vector<Tensor>& inputs) {
    const std::vector<Tensor> expected = interpreted_gradients(program, inputs, wanted);
    const std::vector<Tensor> moved =
        interpreted_gradients(program, shrunk(inputs, 1 - 0x1p-22, random), wanted);
    try {
      for (std::size_t i = 0; i < wanted.size(); ++i)
        require_near(moved[i], expected[i], tolerance, i);
    } catch (const Error&) {
      return true;
    }
    return false;
  });
}

// For each abs, max and min, on which side of its kink every element lies.
std::shared_ptr<const ir::Graph> sides_of_kinks(const std::shared_ptr<ir::Graph>& graph) {
  using enum ir::OpKind;
  ir::Values sides;
  for (const ir::Node* node : std::vector(graph->nodes().begin(), graph->nodes().end())) {
    const ir::OpKind kind = node->kind;
    if (kind != prim_abs && kind != prim_max && kind != prim_min && kind != prim_reduce_max &&
        kind != prim_reduce_min) {
      continue;
    }
    for (const ir::Value x : node->all_operands())
      sides.push_back(ir::prim::eq(x, ir::prim::broadcast(node->result(), x.shape())));
  }
  graph->set_outputs(sides);
  return graph;
}

// Then two different gradients are both right.
bool disagree_on_a_kink(const std::shared_ptr<const ir::Graph>& sides,
                        const std::vector<std::vector<Tensor>>& calls, driver::Settings settings) {
  settings.wait_for_call = true;
  driver::Compiled compiled(sides, settings);
  return std::ranges::any_of(calls, [&](std::vector<Tensor> inputs) {
    const std::vector<Tensor> expected = ir::interpret(*sides, inputs);
    for (Tensor& input : inputs) input = input.to(compiled.device());
    return !std::ranges::equal(compiled.run(inputs), expected,
                               [](const auto& actual, const Tensor& side) {
                                 return difference(actual.to(Device::cpu()), side, 0).empty();
                               });
  });
}

}  // namespace

std::shared_ptr<ir::Graph> with_variables(const ir::Graph& program,
                                          const std::vector<std::size_t>& inputs) {
  auto graph = std::make_shared<ir::Graph>(program.shapes());
  ir::GraphCopier copier(*graph);
  for (const std::size_t i : inputs) {
    const ir::Node& variable =
        graph->add({ir::find_op("variable")->kind, {{graph->inputs().at(i)}}});
    copier.bind({program.inputs()[i]}, {variable.result()});
  }
  copier.copy_graph(program);
  return graph;
}

int check_gradients(const std::shared_ptr<const ir::Graph>& program,
                    const std::vector<std::vector<Tensor>>& calls, driver::Settings settings,
                    double tolerance, const std::shared_ptr<const driver::Backend>& backend) {
  settings.wait_for_call = true;
  const std::vector<std::size_t> differentiated = float_inputs(*program);
  if (differentiated.empty()) return 0;
  driver::Compiled compiled(with_variables(*program, differentiated), settings, backend);
  for (std::vector<Tensor> inputs : calls) {
    const std::vector<Tensor> expected = interpreted_gradients(*program, inputs, differentiated);
    for (Tensor& input : inputs) input = input.to(compiled.device());
    const driver::Recorded recorded = compiled.record(inputs);
    std::vector<std::optional<Tensor>> cotangents;
    std::size_t next = differentiated.size();
    for (const Tensor& result : recorded.results) {
      std::optional<Tensor>& cotangent = cotangents.emplace_back();
      if (ir::is_float(result.dtype())) cotangent = expected[next++].to(compiled.device());
    }
    const auto gradients =
        recorded.tape->backward(cotangents, driver::Tape::Mask(differentiated.size(), true));
    for (std::size_t i = 0; i < differentiated.size(); ++i) {
      const Tensor zeros = ir::make_literal(expected[i].dtype(), expected[i].shape());
      require_near(gradients->take(i).value_or(zeros).to(Device::cpu()), expected[i], tolerance,
                   differentiated[i]);
    }
  }
  return compiled.report().compilations;
}

Check gradient_check(const driver::Settings& settings,
                     const std::shared_ptr<const driver::Backend>& backend) {
  return [settings, backend](std::uint64_t seed, const RandomGraph& random,
                             const std::vector<Term>& outputs, const Log& log) {
    const auto graph = graph_of(random, outputs);
    const auto has_no_gradient = [](const ir::Node* node) {
      return node->kind == ir::OpKind::prim_viterbi;
    };
    if (std::ranges::any_of(graph->nodes(), has_no_gradient)) return;
    const auto primitives = decomp::decompose(*graph, {.example = random.calls.front()});
    const bool has_halves = std::ranges::any_of(primitives->nodes(), [](const ir::Node* node) {
      return ir::is_half(node->result().dtype());
    });
    log("differentiating");
    const auto calls = is_exact(random) ? random.calls : without_ties(random.calls);
    const double tolerance = has_halves ? 5e-2 : 1e-3;
    try {
      check_gradients(graph, calls, settings, tolerance, backend);
    } catch (const Error& error) {
      if (is_exact(random) || !std::string_view(error.what()).starts_with("the gradient of")) throw;
      const bool is_at_kink =
          disagree_on_a_kink(sides_of_kinks(graph_of(random, outputs)), calls, settings);
      if (!is_at_kink && !is_ill_conditioned(*graph, calls, tolerance)) throw;
      dprintf(STDOUT_FILENO, "seed %s is undecided: %s\n", std::to_string(seed).c_str(),
              is_at_kink ? "rounding moves a value across a kink" : "it is ill-conditioned");
    }
  };
}

}  // namespace canela::fuzz
