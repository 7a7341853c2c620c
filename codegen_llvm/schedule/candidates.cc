#include "codegen_llvm/schedule/candidates.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "codegen_llvm/small_k.h"

namespace canela::cpu {

std::vector<Candidate> Scheduler::specialized(const Nest& nest) const {
  if (const auto window = find_window(nest))
    return {window_candidate(program_, target_, nest, *window)};
  std::vector<Candidate> found;
  const std::vector<Product> products = products_of(program_, target_, nest);
  for (const Product& product : products) {
    Schedule gemm = schedule_of(Schedule::Kind::gemm, nest, product);
    gemm.blocks = choose_blocks(program_, product);
    found.push_back({gemm, product.cost});
  }
  if (products.empty()) return found;
  // A small-K product has too few channels to repay Winograd's transforms.
  if (const auto small_k = small_k_candidate(program_, nest, products.front())) {
    found.push_back(*small_k);
  } else {
    std::ranges::copy(
        winograd_candidates(program_, target_, nest, products.front(), depth_.after(nest)),
        std::back_inserter(found));
  }
  sort_by_cost(found);
  return found;
}

Schedule Scheduler::preferred(const Nest& nest) {
  const std::vector<Candidate> found = specialized(nest);
  return (found.empty() ? general_candidates(program_, target_, nest) : found).front().schedule;
}

std::vector<Candidate> Scheduler::candidates(const Nest& nest) {
  std::vector<Candidate> found = specialized(nest);
  std::ranges::copy(general_candidates(program_, target_, nest), std::back_inserter(found));
  return found;
}

ScheduledNest Scheduler::apply(const Nest& nest, const Schedule& schedule) {
  const auto product = [&] { return product_for(program_, target_, nest, schedule); };
  switch (schedule.kind) {
    case Schedule::Kind::small_k:
      return apply_small_k(target_, nest, product());
    case Schedule::Kind::gemm:
      return apply_gemm(program_, target_, nest, product(), schedule.blocks);
    case Schedule::Kind::winograd:
      return apply_winograd(program_, target_, nest, product(), schedule);
    default:
      return vectorize(program_, target_, nest, schedule);
  }
}

std::string to_text(const Schedule& schedule, const Nest& nest) {
  constexpr std::array kNames{"rows",    "lanes", "transposed", "window",
                              "small-K", "gemm",  "winograd"};
  using enum Schedule::Kind;
  const auto& [kind, lane, across, unrolls, right, tile, blocks, side] = schedule;
  std::string text = kNames.at(static_cast<std::size_t>(kind));
  if (kind == winograd) text += fmt::format(" F({0}x{0}, 3x3)", side);
  if (kind != rows) text += ", vectors along " + nest.tile[lane].str();
  if (kind == transposed || kind == window) text += ", blocks along " + nest.tile[across].str();
  if (unrolls) text += ", narrow axes unrolled";
  if (kind != gemm && kind != winograd) return text;
  return fmt::format("{}, register tile {}x{}, blocks {}x{}x{}", text, tile.rows, tile.width,
                     blocks.rows, blocks.columns, blocks.depth);
}

}  // namespace canela::cpu
