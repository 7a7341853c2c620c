#include "frontend/control_flow.h"

#include <algorithm>
#include <set>

#include "ir/error.h"

namespace canela::frontend {
namespace {

using Id = Variables::Id;

// A block that has been read, and the state of the variables at its end.
struct Block {
  ir::Region region;
  Ids yields;
  Variables after;
};

// Reads a block into a region, and restores the variables. `enter` gets the region's arguments.
Block read_apart(ir::Graph& graph, Variables& variables, std::size_t arguments,
                 const std::function<Ids(const ir::Values&)>& enter) {
  const Variables before = variables;
  Block block;
  block.region = graph.build_region(std::vector<std::optional<ir::Type>>(arguments),
                                    [&](const ir::Values& values) {
                                      block.yields = enter(values);
                                      return ir::Values();
                                    });
  block.after = std::exchange(variables, before);
  return block;
}

void add_yields(Block& block, const Ids& ids) {
  for (const Id id : ids) block.region.yields.push_back(block.after.read(id));
}

// Records that a result may alias the variable that it was yielded from, or another result.
void share_with_yields(Variables& variables, const Variables& before, const Block& block,
                       const Ids& results) {
  const std::span yields = std::span(block.yields).last(results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (const Id alias : block.after.aliases_among(before, yields[i]))
      variables.share(results[i], alias);
    for (std::size_t j = 0; j < i; ++j) {
      if (block.after.are_aliases(yields[i], yields[j])) variables.share(results[i], results[j]);
    }
  }
}

ir::Values add_op(ir::Graph& graph, const ir::Origin& origin, ir::Operation operation,
                  std::size_t results) {
  graph.set_origin(origin);
  return graph.add(std::move(operation), {results}).all_results();
}

}  // namespace

Ids add_branch(ir::Graph& graph, Variables& variables, const ir::Origin& origin, Id condition,
               const BlockReader& on_true, const BlockReader& on_false) {
  const Variables before = variables;
  std::vector<Block> blocks;
  std::set<Id> changes;
  for (const BlockReader* reader : {&on_true, &on_false}) {
    blocks.push_back(
        read_apart(graph, variables, 0, [&](const ir::Values&) { return (*reader)({}); }));
    std::ranges::copy(blocks.back().after.changed_since(before),
                      std::inserter(changes, changes.end()));
  }
  const Ids changed(changes.begin(), changes.end());
  const std::size_t count = blocks[0].yields.size();
  if (blocks[1].yields.size() != count)
    fail("expected {} yields in each branch, got {}", count, blocks[1].yields.size());
  for (Block& block : blocks) {
    add_yields(block, block.yields);
    add_yields(block, changed);
  }
  const ir::Values values = add_op(
      graph, origin,
      {ir::OpKind::op_if, {{variables.read(condition)}}, {}, {blocks[0].region, blocks[1].region}},
      count + changed.size());
  for (std::size_t i = 0; i < changed.size(); ++i)
    variables.overwrite(changed[i], values[count + i], origin);

  Ids results;
  for (std::size_t i = 0; i < count; ++i) {
    const Id yield = blocks[0].yields[i];
    const bool is_one_variable = yield == blocks[1].yields[i] && before.has(yield);
    results.push_back(is_one_variable ? yield : variables.add(values[i]));
  }
  for (const Block& block : blocks) share_with_yields(variables, before, block, results);
  return results;
}

Ids add_loop(ir::Graph& graph, Variables& variables, const ir::Origin& origin, Id condition,
             const Ids& initial, const BlockReader& body) {
  // A first reading shows what the body changes.
  const Variables before = variables;
  Ids arguments;
  const Block trial = read_apart(graph, variables, initial.size(), [&](const ir::Values& values) {
    for (const ir::Value value : values) arguments.push_back(variables.add(value));
    return body(arguments);
  });
  if (trial.yields.size() != initial.size() + 1)
    fail("expected {} yields, got {}", initial.size() + 1, trial.yields.size());

  // An argument that is yielded back stands for its initial variable. Any other is `renewed`: it
  // becomes a carried value with a variable of its own.
  const Ids overwritten = trial.after.changed_since(before);
  std::set<Id> changes(overwritten.begin(), overwritten.end());
  std::vector<std::size_t> renewed;
  for (std::size_t i = 0; i < initial.size(); ++i) {
    const bool is_changed = !trial.after.holds(arguments[i], trial.region.arguments[i]);
    if (trial.yields[i + 1] != arguments[i]) {
      if (is_changed) unsupported("it overwrites a carried tensor and then replaces it");
      renewed.push_back(i);
    } else if (is_changed) {
      changes.insert(initial[i]);
    }
  }
  const Ids changed(changes.begin(), changes.end());
  const auto bind = [&](const ir::Values& values) {
    for (std::size_t i = 0; i < changed.size(); ++i)
      variables.overwrite(changed[i], values[renewed.size() + i], origin);
    Ids ids = initial;
    for (std::size_t i = 0; i < renewed.size(); ++i)
      variables.share(ids[renewed[i]] = variables.add(values[i]), initial[renewed[i]]);
    share_with_yields(variables, before, trial, ids);
    return ids;
  };
  Block block = read_apart(graph, variables, renewed.size() + changed.size(),
                           [&](const ir::Values& values) { return body(bind(values)); });

  ir::Values start;
  add_yields(block, {block.yields.front()});
  for (const std::size_t i : renewed) {
    start.push_back(variables.read(initial[i]));
    add_yields(block, {block.yields[i + 1]});
  }
  for (const Id id : changed) start.push_back(variables.read(id));
  add_yields(block, changed);
  Ids results =
      bind(add_op(graph, origin,
                  {ir::OpKind::op_while, {{variables.read(condition)}, start}, {}, {block.region}},
                  start.size()));
  share_with_yields(variables, before, block, results);
  return results;
}

}  // namespace canela::frontend
