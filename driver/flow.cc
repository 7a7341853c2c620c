#include "driver/flow.h"

#include <algorithm>

#include "driver/flow_plan.h"
#include "driver/tensor_array.h"
#include "ir/error.h"

namespace canela::driver {
namespace {

using SharedArray = std::shared_ptr<TensorArray>;
using Content = std::variant<std::monostate, Item, SharedArray>;
using Contents = std::vector<Content>;

// The state of one call.
class Frame {
 public:
  Frame(std::size_t slots, Device device, Stream stream)
      : slots_(slots), device_(device), stream_(stream) {}

  void run(const FlowBlock& block, Contents arguments, std::size_t steps) {
    put(block.arguments, std::move(arguments));
    for (const FlowStep& step : std::span(block.steps).first(steps)) {
      if (step.piece) {
        std::vector<Item> results = step.piece->run(items(step.operands), stream_);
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
        return {std::move(joined), std::move(sizes)};
      }
    }
  }

  Contents slots_;
  Device device_;
  Stream stream_;
};

void require_matching_counts(const ir::Region& region) {
  for (const ir::Node* node : region.nodes) {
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
      require_matching_counts(inner);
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

class Flow final : public Runner {
 public:
  Flow(std::shared_ptr<const ir::Graph> program, const Settings& settings,
       const std::shared_ptr<const Backend>& backend)
      : program_(std::move(program)),
        device_(backend->device()),
        plan_(plan_flow(*program_, settings, backend)) {}

  std::vector<Result> run(std::span<const Tensor> inputs, Stream stream) override {
    const Frame frame = run_to_last_piece(inputs, stream);
    std::vector<Result> results;
    for (Item& item : last().piece->run(frame.items(last().operands), stream))
      results.emplace_back(std::move(item.tensor));
    return results;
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

 private:
  const FlowStep& last() const { return plan_.body.steps.back(); }

  Frame run_to_last_piece(std::span<const Tensor> inputs, Stream stream) const {
    const ir::Signature& signature = program_->signature();
    check_devices(*program_, inputs, device_);
    if (!signature.bind(HostInputs(inputs, stream).for_signature(signature))) {
      fail("these inputs fail a guard: the program was specialized for other sizes");
    }
    Contents arguments;
    for (const Tensor& input : inputs)
      arguments.emplace_back(item_of(input, signature.inputs[arguments.size()].type.shape));
    Frame frame(plan_.slots, device_, stream);
    frame.run(plan_.body, std::move(arguments), plan_.body.steps.size() - 1);
    return frame;
  }

  std::shared_ptr<const ir::Graph> program_;
  Device device_;
  FlowPlan plan_;
};

}  // namespace

bool has_flow(const ir::Graph& program) {
  return std::ranges::any_of(program.nodes(),
                             [](const ir::Node* node) { return node->info().is_flow; });
}

std::unique_ptr<Runner> flow_runner(std::shared_ptr<const ir::Graph> program,
                                    const Settings& settings,
                                    const std::shared_ptr<const Backend>& backend) {
  require_matching_counts(program->body());
  return std::make_unique<Flow>(std::move(program), settings, backend);
}

}  // namespace canela::driver
