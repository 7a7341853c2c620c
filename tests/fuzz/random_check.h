// What the back ends share of checking random graphs.
#pragma once

#include <functional>
#include <string>

#include "canela/executable.h"
#include "tests/fuzz/random_graph.h"

namespace canela::fuzz {

/// Names the step that begins.
using Log = std::function<void(const std::string&)>;
/// Throws, or crashes, if the graph with these outputs gives a wrong result.
using Check = std::function<void(std::uint64_t seed, const RandomGraph& random,
                                 const std::vector<Term>& outputs, const Log& log)>;

using Generator = RandomGraph (*)(std::uint64_t seed);

/// Checks the seeds that CANELA_FUZZ_FIRST and CANELA_FUZZ_COUNT choose, each in a child process.
/// Prints each failure and saves its program, cut down to the earliest value that fails alone.
int failed_seeds(const Check& check, std::uint64_t default_count,
                 Generator generate = random_graph);

std::shared_ptr<ir::Graph> graph_of(const RandomGraph& random, const std::vector<Term>& outputs);

/// The interpreter's results for a graph that may hold composite ops.
std::vector<Tensor> expected_of(const ir::Graph& graph, const std::vector<Tensor>& inputs);

/// Whether none of its values is rounded.
bool is_exact(const RandomGraph& random);

std::string sizes_of(const std::vector<Tensor>& inputs);

/// Random bytes, which make NaNs and wild indices.
std::vector<Tensor> noise_like(const std::vector<Tensor>& tensors);
/// The inputs of a call, with a NaN, a negative zero and perhaps infinities in the first.
std::vector<Tensor> with_special_values(const RandomGraph& random, std::size_t call);

/// Runs on copies, where each output takes the memory of an input of its type if there is one.
std::vector<Tensor> run_in_place(const Executable& executable, std::vector<Tensor> inputs,
                                 std::vector<Tensor> outputs);

/// Throws at the first output that differs by more than its term's error.
void require_close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                   const std::vector<Term>& outputs);

}  // namespace canela::fuzz
