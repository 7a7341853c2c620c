#include "driver/flow.h"

#include <algorithm>

#include "driver/flow_ahead.h"
#include "driver/flow_plan.h"
#include "driver/flow_tape.h"
#include "driver/tensor_array.h"
#include "ir/composite_kind.gen.h"
#include "ir/error.h"

namespace canela::driver {
namespace {

using SharedArray = std::shared_ptr<TensorArray>;
using Content = std::variant<std::monostate, Item, SharedArray>;
using Contents = std::vector<Content>;

// The state of one call.
class Frame {
 public:
  /// `tape` is null unless the call is recorded.
  Frame(std::size_t slots, Device device, Stream stream, FlowTape* tape)
      : slots_(slots), device_(device), stream_(stream), tape_(tape) {}

  /// Its outputs, and its own tape if it has one.
  std::pair<std::vector<Item>, std::shared_ptr<const Tape>> run_piece(const FlowStep& step) const {
    const std::vector<const Item*> operands = items(step.operands);
    auto outcome = step.piece->run(operands, stream_);
    if (outcome.second) tape_->add(outcome.second, operands, outcome.first);
    return outcome;
  }

  Item& item_at(std::size_t slot) { return std::get<Item>(slots_[slot]); }

  void run(const FlowBlock& block, Contents arguments, std::size_t steps) {
    put(block.arguments, std::move(arguments));
    for (const FlowStep& step : std::span(block.steps).first(steps)) {
      if (step.piece) {
        std::vector<Item> results = run_piece(step).first;
        for (std::size_t i = 0; i < results.size(); ++i)
          slots_[step.results[i]] = std::move(results[i]);
      } else {
        put(step.results, step.regions.empty() ? run_on_array(step) : run_regions(step));
      }
      for (const std::size_t slot : step.drops) slots_[slot] = {};
    }
  }

  std::vector<const Item*> items(const Slots& slots) const {
    std::vector<const Item*> found;
    found.reserve(slots.size());
    for (const std::size_t slot : slots) found.push_back(&item_in(slots_[slot]));
    return found;
  }

 private:
  static const Item& item_in(const Content& content) {
    if (const auto* item = std::get_if<Item>(&content)) return *item;
    fail("expected a tensor, got an array");
  }

  std::int64_t integer_in(const Content& content) const {
    const Tensor& tensor = item_in(content).tensor;
    if (tensor.numel() != 1 || ir::is_float(tensor.dtype()))
      fail("expected one integer or bool, got {}", ir::type_of(tensor).str());
    return read_integer(tensor, stream_);
  }

  bool holds(const Content& condition, const FlowStep& step) const {
    try {
      return integer_in(condition) != 0;
    } catch (const Error& error) {
      fail("{}: the condition: {}", step.node->origin.op, error.what());
    }
  }

  void put(const Slots& slots, Contents contents) {
    for (std::size_t i = 0; i < slots.size(); ++i) slots_[slots[i]] = std::move(contents[i]);
  }

  Contents get(const Slots& slots) const {
    Contents contents;
    contents.reserve(slots.size());
    for (const std::size_t slot : slots) contents.push_back(slots_[slot]);
    return contents;
  }

  Contents run_region(const FlowBlock& block, Contents arguments) {
    run(block, std::move(arguments), block.steps.size());
    Contents yields = get(block.yields);
    for (const std::size_t slot : block.arguments) slots_[slot] = {};
    for (const FlowStep& step : block.steps) {
      for (const std::size_t slot : step.results) slots_[slot] = {};
    }
    return yields;
  }

  Contents run_regions(const FlowStep& step) {
    Contents values = get(step.operands);
    if (step.node->kind == ir::OpKind::op_if)
      return run_region(step.regions[holds(values[0], step) ? 0 : 1], {});
    // The region yields what the loop takes: a condition, then the carried values.
    for (;;) {
      const bool goes_on = holds(values.front(), step);
      values.erase(values.begin());
      if (!goes_on) return values;
      values = run_region(step.regions[0], std::move(values));
    }
  }

  // The array is copied only if something else may still read it.
  SharedArray to_change(const FlowStep& step) const {
    const auto& array = std::get<SharedArray>(slots_[step.operands[0]]);
    const bool is_last_use =
        array.use_count() == 1 && std::ranges::count(step.drops, step.operands[0]) > 0;
    return is_last_use ? array : std::make_shared<TensorArray>(*array);
  }

  Contents run_on_array(const FlowStep& step) const {
    if (step.operands.empty()) return {std::make_shared<TensorArray>()};
    try {
      const auto* array = std::get_if<SharedArray>(&slots_[step.operands[0]]);
      if (array == nullptr) fail("expected an array, got a tensor");
      return run_on(**array, step);
    } catch (const Error& error) {
      fail("{}: {}", step.node->origin.op, error.what());
    }
  }

  Contents run_on(const TensorArray& array, const FlowStep& step) const {
    const auto& attributes = step.node->attributes;
    switch (step.node->kind) {
      case ir::OpKind::op_array_read:
        return {array[position_in(array, integer_in(slots_[step.operands[1]]))]};
      case ir::OpKind::op_array_write: {
        const Item& item = item_in(slots_[step.operands[1]]);
        const std::int64_t index = integer_in(slots_[step.operands[2]]);
        const SharedArray changed = to_change(step);
        if (index == std::ssize(*changed)) {
          changed->push_back(item);
        } else {
          (*changed)[position_in(*changed, index)] = item;
        }
        return {changed};
      }
      case ir::OpKind::op_array_pop: {
        const std::size_t position = position_in(array, std::get<std::int64_t>(attributes[0]));
        Item item = array[position];
        const SharedArray changed = to_change(step);
        changed->erase(changed->begin() + position);
        return {changed, std::move(item)};
      }
      case ir::OpKind::op_array_length: {
        const Tensor length = Tensor::empty(i64, {1});
        *length.data<std::int64_t>() = std::ssize(array);
        return {item_of(length, {1})};
      }
      default: {
        auto [joined, sizes] = join(array, std::get<std::int64_t>(attributes[0]),
                                    std::get<bool>(attributes[1]), device_, stream_);
        if (tape_ != nullptr) {
          std::vector<const Item*> parts(array.size());
          std::ranges::transform(array, parts.begin(), [](const Item& item) { return &item; });
          tape_->add(tape_of_join(array, joined.tensor, std::get<std::int64_t>(attributes[0])),
                     parts, {&joined, 1});
        }
        return {std::move(joined), std::move(sizes)};
      }
    }
  }

  Contents slots_;
  Device device_;
  Stream stream_;
  FlowTape* tape_;
};

void require_runnable_flow(const ir::Region& region) {
  for (const ir::Node* node : region.nodes) {
    if (node->kind == ir::op_grad) {
      throw Unsupported("grad: the program has control flow or arrays, which it cannot see through",
                        node->origin.position);
    }
    const std::size_t carried = node->kind == ir::OpKind::op_while ? node->operands[1].size() : 0;
    const std::size_t results = node->all_results().size();
    const auto require = [&](std::string_view what, std::size_t got, std::size_t expected) {
      if (got != expected) fail("{}: expected {} {}, got {}", node->origin.op, expected, what, got);
    };
    for (const ir::Region& inner : node->regions) {
      const bool is_loop = node->kind == ir::OpKind::op_while;
      if (is_loop) require("results", results, carried);
      require("region arguments", inner.arguments.size(), carried);
      require("yields", inner.yields.size(), results + (is_loop ? 1 : 0));
      require_runnable_flow(inner);
    }
  }
}

void add_report(const FlowBlock& block, const std::string& indent, Report& total) {
  for (const FlowStep& step : block.steps) {
    if (!step.piece) total.text += fmt::format("{}{}\n", indent, step.node->origin.op);
    for (const FlowBlock& inner : step.regions) {
      if (&inner != &step.regions.front()) total.text += indent + "else\n";
      add_report(inner, indent + "  ", total);
    }
    if (!step.piece) continue;
    const Report own = step.piece->report();
    total.kernels += own.kernels;
    total.compilations = std::max(total.compilations, own.compilations);
    total.compile_ms += own.compile_ms;
    for (std::size_t i = 0; i < own.text.size(); ++i) {
      if (i == 0 || own.text[i - 1] == '\n') total.text += indent;
      total.text += own.text[i];
    }
  }
}

void add_first_variants(const FlowBlock& block, std::vector<std::shared_ptr<const Variant>>& all) {
  for (const FlowStep& step : block.steps) {
    for (const FlowBlock& inner : step.regions) add_first_variants(inner, all);
    if (const auto variants = step.piece ? step.piece->latest() : nullptr) {
      std::ranges::copy(variants->first_variants(), std::back_inserter(all));
    }
  }
}

class Flow final : public Runner {
 public:
  Flow(std::shared_ptr<const ir::Graph> program, const Settings& settings,
       const std::shared_ptr<const Backend>& backend)
      : program_(std::move(program)),
        device_(backend->device()),
        plan_(plan_flow(*program_, settings, backend)),
        differentiated_(settings.differentiated),
        adder_(std::make_shared<Adder>(settings, backend)) {}

  void compile_ahead(const ir::Bindings& likely) override {
    const ir::ShapeEnv shapes({.likely = likely});
    std::vector<Item> inputs;
    for (const auto& input : program_->signature().inputs)
      inputs.push_back(likely_item(input.type, shapes));
    compile_pieces(plan_, inputs);
  }

  std::vector<Result> run(std::span<const Tensor> inputs, Stream stream) override {
    return results_of(run_to_last_piece(inputs, stream).run_piece(last()).first);
  }

  Recorded record(std::span<const Tensor> inputs, Stream stream) override {
    auto tape = std::make_shared<FlowTape>(adder_, inputs, differentiated_.size());
    auto [outputs, last_tape] = run_to_last_piece(inputs, stream, tape.get()).run_piece(last());
    tape->finish(outputs, last_tape.get());
    return {results_of(std::move(outputs)), std::move(tape)};
  }

  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                Stream stream) override {
    const Frame frame = run_to_last_piece(inputs, stream);
    last().piece->run_into(frame.items(last().operands), outputs, stream);
  }

  Report report() const override {
    Report total;
    add_report(plan_.body, "", total);
    return total;
  }

  std::optional<std::vector<ir::Type>> output_types() const override {
    const auto variants = last().piece->latest();
    return variants ? variants->output_types() : std::nullopt;
  }

  std::vector<std::shared_ptr<const Variant>> first_variants() const override {
    std::vector<std::shared_ptr<const Variant>> all;
    add_first_variants(plan_.body, all);
    return all;
  }

 private:
  const FlowStep& last() const { return plan_.body.steps.back(); }

  static std::vector<Result> results_of(std::vector<Item> items) {
    std::vector<Result> results;
    results.reserve(items.size());
    for (Item& item : items) results.emplace_back(std::move(item.tensor));
    return results;
  }

  Frame run_to_last_piece(std::span<const Tensor> inputs, Stream stream,
                          FlowTape* tape = nullptr) const {
    const ir::Signature& signature = program_->signature();
    check_devices(*program_, inputs, device_);
    if (!signature.bind(HostInputs(inputs, stream).for_signature(signature))) {
      fail("these inputs fail a guard: the program was specialized for other sizes");
    }
    Contents arguments;
    for (const Tensor& input : inputs)
      arguments.emplace_back(item_of(input, signature.inputs[arguments.size()].type.shape));
    if (tape != nullptr) {
      for (std::size_t i = 0; i < differentiated_.size(); ++i)
        std::get<Item>(arguments[differentiated_[i]]).variable = i;
      // The pieces before the last may save an input that it overwrites, so they get a copy.
      for (const ir::Write& write : program_->writes()) {
        const Tensor& input = inputs[write.input];
        std::get<Item>(arguments[write.input]).tensor = input.to(input.device(), stream);
      }
    }
    Frame frame(plan_.slots, device_, stream, tape);
    frame.run(plan_.body, std::move(arguments), plan_.body.steps.size() - 1);
    for (const ir::Write& write : program_->writes()) {
      frame.item_at(plan_.body.arguments[write.input]).tensor = inputs[write.input];
    }
    return frame;
  }

  std::shared_ptr<const ir::Graph> program_;
  Device device_;
  FlowPlan plan_;
  std::vector<std::size_t> differentiated_;
  std::shared_ptr<Adder> adder_;
};

}  // namespace

bool has_flow(const ir::Graph& program) {
  return std::ranges::any_of(program.nodes(),
                             [](const ir::Node* node) { return node->info().is_flow; });
}

std::unique_ptr<Runner> flow_runner(std::shared_ptr<const ir::Graph> program,
                                    const Settings& settings,
                                    const std::shared_ptr<const Backend>& backend) {
  require_runnable_flow(program->body());
  return std::make_unique<Flow>(std::move(program), settings, backend);
}

}  // namespace canela::driver
