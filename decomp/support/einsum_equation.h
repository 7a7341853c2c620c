#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace canela::decomp {

/// One label for each axis. The axes under an ellipsis have labels that are not letters.
struct EinsumEquation {
  std::vector<std::string> operands;
  std::string result;
};

/// Reads an equation such as "...ij,jk->...ik", for operands of these ranks.
EinsumEquation parse_einsum(std::string_view equation, std::span<const std::size_t> ranks);

}  // namespace canela::decomp
