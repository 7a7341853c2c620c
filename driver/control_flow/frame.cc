#include "driver/control_flow/frame.h"

#include <algorithm>

#include "ir/composite_kind.gen.h"
#include "ir/error.h"
#include "ir/interrupt.h"

namespace canela::driver {

std::vector<Item> FlowFrame::run_piece(const FlowStep& step) const {
  return step.piece->run(items(step.operands), stream_);
}

void FlowFrame::run(const FlowBlock& block, Contents arguments, std::size_t steps) {
  put(block.arguments, std::move(arguments));
  for (const FlowStep& step : std::span(block.steps).first(steps)) {
    if (step.piece) {
      std::vector<Item> results = run_piece(step);
      for (std::size_t i = 0; i < results.size(); ++i)
        slots_[step.results[i]] = std::move(results[i]);
    } else {
      put(step.results, step.regions.empty() ? run_on_array(step) : run_regions(step));
    }
    for (const std::size_t slot : step.drops) slots_[slot] = {};
  }
}

std::vector<const Item*> FlowFrame::items(const Slots& slots) const {
  std::vector<const Item*> found;
  found.reserve(slots.size());
  for (const std::size_t slot : slots) found.push_back(&item_in(slots_[slot]));
  return found;
}

const Item& FlowFrame::item_in(const Content& content) {
  if (const auto* item = std::get_if<Item>(&content)) return *item;
  fail("expected a tensor, got an array");
}

std::int64_t FlowFrame::integer_in(const Content& content) const {
  const Tensor& tensor = item_in(content).tensor;
  if (tensor.numel() != 1 || ir::is_float(tensor.dtype()))
    fail("expected one integer or bool, got {}", ir::type_of(tensor).str());
  return read_integer(tensor, stream_);
}

bool FlowFrame::holds(const Content& condition, const FlowStep& step) const {
  try {
    return integer_in(condition) != 0;
  } catch (const Error& error) {
    fail("{}: the condition: {}", step.node->origin.op, error.what());
  }
}

void FlowFrame::put(const Slots& slots, Contents contents) {
  for (std::size_t i = 0; i < slots.size(); ++i) slots_[slots[i]] = std::move(contents[i]);
}

FlowFrame::Contents FlowFrame::get(const Slots& slots) const {
  Contents contents;
  contents.reserve(slots.size());
  for (const std::size_t slot : slots) contents.push_back(slots_[slot]);
  return contents;
}

FlowFrame::Contents FlowFrame::run_region(const FlowBlock& block, Contents arguments) {
  run(block, std::move(arguments), block.steps.size());
  Contents yields = get(block.yields);
  for (const std::size_t slot : block.arguments) slots_[slot] = {};
  for (const FlowStep& step : block.steps) {
    for (const std::size_t slot : step.results) slots_[slot] = {};
  }
  return yields;
}

FlowFrame::Contents FlowFrame::run_regions(const FlowStep& step) {
  Contents values = get(step.operands);
  if (step.node->kind == ir::OpKind::op_if)
    return run_region(step.regions[holds(values[0], step) ? 0 : 1], {});
  // The region yields what the loop takes: a condition, then the carried values.
  for (;;) {
    check_interrupt();
    const bool goes_on = holds(values.front(), step);
    values.erase(values.begin());
    if (!goes_on) return values;
    values = run_region(step.regions[0], std::move(values));
  }
}

// The array is copied only if something else may still read it.
FlowFrame::SharedArray FlowFrame::to_change(const FlowStep& step) const {
  const auto& array = std::get<SharedArray>(slots_[step.operands[0]]);
  const bool is_last_use =
      array.use_count() == 1 && std::ranges::count(step.drops, step.operands[0]) > 0;
  return is_last_use ? array : std::make_shared<TensorArray>(*array);
}

FlowFrame::Contents FlowFrame::run_on_array(const FlowStep& step) const {
  if (step.operands.empty()) return {std::make_shared<TensorArray>()};
  try {
    const auto* array = std::get_if<SharedArray>(&slots_[step.operands[0]]);
    if (array == nullptr) fail("expected an array, got a tensor");
    return run_on(**array, step);
  } catch (const Error& error) {
    fail("{}: {}", step.node->origin.op, error.what());
  }
}

FlowFrame::Contents FlowFrame::run_on(const TensorArray& array, const FlowStep& step) const {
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

}  // namespace canela::driver
