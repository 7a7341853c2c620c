#include "decomp/support/einsum_equation.h"

#include <algorithm>

#include "ir/error.h"

namespace canela::decomp {
namespace {

constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kArrow = "->";
constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

// The number of letters in a term. Throws if it holds more than letters and one ellipsis.
std::size_t named_axes(std::string term) {
  if (const std::size_t at = term.find(kEllipsis); at != std::string::npos) {
    term.erase(at, kEllipsis.size());
  }
  if (term.find_first_not_of(kLetters) != std::string::npos) {
    fail("expected letters and at most one '...' in each term of the equation");
  }
  return term.size();
}

// The axes under an ellipsis count down to label 1, so that operands line up at their ends.
std::string expanded(std::string term, std::size_t unnamed) {
  std::string labels;
  for (std::size_t i = unnamed; i > 0; --i) labels += static_cast<char>(i);
  const std::size_t at = term.find(kEllipsis);
  return at == std::string::npos ? term : term.replace(at, kEllipsis.size(), labels);
}

}  // namespace

EinsumEquation parse_einsum(std::string_view equation, std::span<const std::size_t> ranks) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::size_t arrow = text.find(kArrow);
  const std::string left = text.substr(0, arrow);
  const auto terms = static_cast<std::size_t>(std::ranges::count(left, ',')) + 1;
  if (terms != ranks.size()) {
    fail("expected {} operands for the equation, got {}", terms, ranks.size());
  }

  EinsumEquation parsed;
  std::string used;
  std::size_t most_unnamed = 0;
  std::size_t begin = 0;
  for (const std::size_t rank : ranks) {
    const std::string term = left.substr(begin, left.find(',', begin) - begin);
    begin += term.size() + 1;
    const std::size_t unnamed = rank - std::min(rank, named_axes(term));
    most_unnamed = std::max(most_unnamed, unnamed);
    const std::string& labels = parsed.operands.emplace_back(expanded(term, unnamed));
    if (labels.size() != rank) {
      fail("expected an operand of rank {} for '{:.60}', got rank {}", labels.size(), term, rank);
    }
    used += labels;
  }

  std::string result(kEllipsis);
  if (arrow == std::string::npos) {
    for (const char letter : kLetters) {
      if (std::ranges::count(used, letter) == 1) result += letter;
    }
  } else {
    result = text.substr(arrow + kArrow.size());
  }
  named_axes(result);
  parsed.result = expanded(result, most_unnamed);
  for (const char label : parsed.result) {
    if (std::ranges::count(parsed.result, label) > 1 || used.find(label) == std::string::npos) {
      fail("expected each label of the result once, and in an operand too, got '{}'", label);
    }
  }
  return parsed;
}

}  // namespace canela::decomp
