#include "codegen_cuda/emit/body_emitter.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "codegen_cuda/emit/scalars.h"
#include "runtime/cuda/code.h"

namespace canela::cuda {
namespace {

using ir::OpKind;

// More loads than this, all issued first, would not fit in registers.
constexpr std::size_t kMostEarlyLoads = 64;

// Adds dims whose common factors all divide `offset`, the part of an address that data gives.
void add_strides(const Expr& offset, std::vector<Dim>& strides) {
  if (offset.is_apply(OpKind::prim_add)) {
    for (const Expr* term : offset.operands) add_strides(*term, strides);
  } else if (offset.is_apply(OpKind::prim_mul)) {
    add_strides(*offset.operands[1], strides);
  } else if (offset.kind == Expr::Kind::constant) {
    strides.emplace_back(std::get<std::int64_t>(offset.value));
  } else {
    strides.push_back(offset.kind == Expr::Kind::index ? offset.dim : 1);
  }
}

}  // namespace

bool BodyEmitter::is_aligned(const Access& access, std::int64_t width) {
  const Buffer& buffer = program_.buffers[access.buffer];
  if (conditions_ == nullptr || buffer.is_private() ||
      access.address.constant_term() % width != 0) {
    return false;
  }
  std::vector<Dim> parts{access.address};
  if (access.offset != nullptr) add_strides(*access.offset, parts);
  if (!conditions_->require_multiples(parts, width)) return false;
  needs_alignment_ |= buffer.kind == Buffer::Kind::input || buffer.kind == Buffer::Kind::result;
  return true;
}

std::vector<BodyEmitter::Run> BodyEmitter::runs_of(const std::vector<Access>& accesses) {
  // Accesses whose addresses differ only by a constant. Maps that constant to the position.
  using Family = std::map<std::int64_t, std::size_t>;
  std::vector<Family> families;
  for (std::size_t i = 0; i < accesses.size(); ++i) {
    const Access& access = accesses[i];
    auto family = std::ranges::find_if(families, [&](const Family& candidate) {
      const Access& other = accesses[candidate.begin()->second];
      return other.buffer == access.buffer && other.guard == access.guard &&
             other.offset == access.offset && (other.address - access.address).as_constant();
    });
    (family == families.end() ? families.emplace_back() : *family)[access.address.constant_term()] =
        i;
  }

  std::vector<Run> runs;
  for (const Family& family : families) {
    for (auto member = family.begin(); member != family.end();) {
      const Access& first = accesses[member->second];
      const auto is_whole = [&](std::int64_t width) {
        return std::ranges::all_of(std::views::iota(member->first, member->first + width),
                                   [&](std::int64_t place) { return family.contains(place); });
      };
      auto width =
          static_cast<std::int64_t>(kVectorBytes / size_of(program_.buffers[first.buffer].dtype));
      while (width > 1 && !(is_whole(width) && is_aligned(first, width))) width /= 2;
      for (Run& run = runs.emplace_back(); width-- > 0; ++member) run.push_back(member->second);
    }
  }
  return runs;
}

void BodyEmitter::load(const std::vector<const Expr*>& run) {
  const Expr& first = *run.front();
  const std::string_view type = memory_type(first.dtype);
  const std::string& pointer = pointers_.at(first.id);
  std::string address = indices_.sum(first.dim);
  if (first.is_indirect_load()) address += " + " + name_of(first.offset());
  const auto guarded = [&](const std::string& value, const std::string& otherwise) {
    if (first.guard()->is_constant(1)) return value;
    return fmt::format("{} ? {} : {}", name_of(first.guard()), value, otherwise);
  };
  if (run.size() == 1) {
    const std::string element = guarded(fmt::format("{}[{}]", pointer, address), "0");
    return writer_.bind(&first, from_memory(writer_.let(type, "v", element), first.dtype));
  }
  const std::string vector =
      writer_.let("auto", "v",
                  guarded(fmt::format("load<{}>(&{}[{}])", run.size(), pointer, address),
                          fmt::format("Vector<{}, {}>{{}}", type, run.size())));
  for (std::size_t i = 0; i < run.size(); ++i) {
    writer_.bind(run[i], from_memory(fmt::format("{}.at[{}]", vector, i), first.dtype));
  }
}

std::string BodyEmitter::value_of(const Expr& expr) {
  std::vector<std::string> operands;
  operands.reserve(expr.operands.size());
  for (const Expr* operand : expr.operands) operands.push_back(name_of(operand));
  const auto let = [&](const std::string& value) {
    return writer_.let(register_type(expr.dtype), "v", value);
  };
  switch (expr.kind) {
    case Expr::Kind::constant:
      return literal(expr.value, expr.dtype);
    case Expr::Kind::index:
      return let(indices_.sum(expr.dim));
    case Expr::Kind::nonnegative:
      return let(indices_.sum(expr.dim) + " >= 0");
    case Expr::Kind::check:
      // The first failure stays, since it may cause others.
      writer_.once(fmt::format("if ({}) atomicCAS(status, 0, {});", operands[1], expr.id + 1));
      return operands[0];
    default:
      const DType dtype = expr.operands.back()->dtype;
      return let(expr.op == OpKind::prim_cast ? converted(operands[0], dtype, expr.dtype)
                                              : applied(expr.op, dtype, operands));
  }
}

void BodyEmitter::compute(std::span<const Expr* const> roots) {
  const auto has_name = [&](const Expr* expr) { return writer_.find(expr) != nullptr; };
  std::vector<const Expr*> order = post_order(roots, has_name);
  std::vector<const Expr*> loads;
  std::vector<Access> accesses;
  for (const Expr* expr : order) {
    if (expr->kind != Expr::Kind::load) continue;
    loads.push_back(expr);
    accesses.push_back({expr->id, expr->dim, expr->guard(), expr->offset()});
  }
  std::unordered_map<const Expr*, std::vector<const Expr*>> run_with;
  for (const Run& positions : runs_of(accesses)) {
    std::vector<const Expr*> run;
    for (const std::size_t position : positions) run.push_back(loads[position]);
    for (const Expr* member : run) run_with[member] = run;
  }

  // Loads go first, since NVRTC moves none above a branch, such as a division's slow path.
  if (loads.size() <= kMostEarlyLoads) {
    loads.insert(loads.end(), roots.begin(), roots.end());
    order = post_order(loads, has_name);
  }
  for (const Expr* expr : order) {
    if (expr->kind != Expr::Kind::load) {
      writer_.bind(expr, value_of(*expr));
    } else if (!has_name(expr)) {
      load(run_with.at(expr));
    }
  }
}

void BodyEmitter::write(std::span<const Write> writes) {
  std::vector<Access> accesses;
  for (const Write& write : writes) accesses.push_back({write.buffer, write.address});
  for (const Run& run : runs_of(accesses)) {
    const Write& first = writes[run.front()];
    const DType dtype = program_.buffers[first.buffer].dtype;
    std::vector<std::string> elements;
    for (const std::size_t i : run) {
      elements.push_back(to_memory(writes[i].value, writes[i].dtype, dtype));
    }
    const std::string place =
        fmt::format("{}[{}]", pointers_.at(first.buffer), indices_.sum(first.address));
    if (run.size() == 1) {
      writer_.line("{} = {};", place, elements.front());
    } else {
      writer_.line("store<{}>(&{}, {{{}}});", run.size(), place, fmt::join(elements, ", "));
    }
  }
}

}  // namespace canela::cuda
