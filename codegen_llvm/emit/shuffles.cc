// Shuffles within 128 bits are far cheaper than those across them, and LLVM does not find such a
// form by itself. So records of 4 or 8 fields move as groups of four lanes, with a 4x4 transpose
// inside each group.
#include "codegen_llvm/emit/shuffles.h"

#include <llvm/Analysis/VectorUtils.h>

#include <array>

#include "codegen_llvm/emit/loops.h"

namespace canela::cpu {
namespace {

using llvm::Value;

constexpr int kGroup = 4;

// Applies one pattern to each group of lanes. 0 to 3 pick from `a`, 4 to 7 from `b`.
Value* shuffle_groups(llvm::IRBuilder<>& builder, Value* a, Value* b,
                      std::array<int, kGroup> pattern) {
  const int width = width_of(a);
  std::vector<int> mask;
  for (int first = 0; first < width; first += kGroup) {
    for (const int pick : pattern) mask.push_back(first + pick % kGroup + (pick / kGroup) * width);
  }
  return builder.CreateShuffleVector(a, b, mask);
}

// One column of the 4x4 matrix in each group of lanes.
Value* column(llvm::IRBuilder<>& builder, const Vectors& rows, int which) {
  const std::array zip = which < 2 ? std::array{0, 4, 1, 5} : std::array{2, 6, 3, 7};
  return shuffle_groups(builder, shuffle_groups(builder, rows[0], rows[1], zip),
                        shuffle_groups(builder, rows[2], rows[3], zip),
                        which % 2 == 0 ? std::array{0, 1, 4, 5} : std::array{2, 3, 6, 7});
}

Value* join(llvm::IRBuilder<>& builder, const Vectors& pieces) {
  return pieces.size() == 1 ? pieces.front() : llvm::concatenateVectors(builder, pieces);
}

}  // namespace

Value* take_lanes(llvm::IRBuilder<>& builder, Value* vector, int first, int count) {
  if (first == 0 && count == width_of(vector)) return vector;
  std::vector<int> mask(count);
  for (int i = 0; i < count; ++i) mask[i] = first + i < width_of(vector) ? first + i : 0;
  return builder.CreateShuffleVector(vector, mask);
}

Value* pick_field(llvm::IRBuilder<>& builder, const Vectors& pieces, int stride, int field) {
  const int piece_width = width_of(pieces.front());
  const int width = piece_width * static_cast<int>(pieces.size()) / stride;
  if (stride % kGroup != 0 || width % kGroup != 0 || piece_width % kGroup != 0) {
    return builder.CreateShuffleVector(join(builder, pieces),
                                       llvm::createStrideMask(field, stride, width));
  }
  Vectors rows;
  for (int row = 0; row < kGroup; ++row) {
    Vectors groups;
    for (int record = row; record < width; record += kGroup) {
      const int first = record * stride + field / kGroup * kGroup;
      groups.push_back(
          take_lanes(builder, pieces[first / piece_width], first % piece_width, kGroup));
    }
    rows.push_back(join(builder, groups));
  }
  return column(builder, rows, field % kGroup);
}

Value* spread_field(llvm::IRBuilder<>& builder, Value* vector, int stride, int field, int piece) {
  const int width = width_of(vector);
  std::vector<int> mask;
  for (int position = piece * width; position < (piece + 1) * width; ++position) {
    mask.push_back(position % stride == field ? position / stride : width);
  }
  return builder.CreateShuffleVector(vector, llvm::Constant::getNullValue(vector->getType()), mask);
}

Vectors interleave(llvm::IRBuilder<>& builder, const Vectors& fields) {
  const int stride = static_cast<int>(fields.size());
  const int width = width_of(fields.front());
  Vectors pieces;
  if (stride % kGroup != 0 || width % kGroup != 0) {
    Value* records = builder.CreateShuffleVector(join(builder, fields),
                                                 llvm::createInterleaveMask(width, stride));
    for (int i = 0; i < stride; ++i)
      pieces.push_back(take_lanes(builder, records, i * width, width));
    return pieces;
  }
  Vectors groups;
  for (int record = 0; record < width; ++record) {
    for (auto first = fields.begin(); first != fields.end(); first += kGroup) {
      Value* records = column(builder, {first, first + kGroup}, record % kGroup);
      groups.push_back(take_lanes(builder, records, record / kGroup * kGroup, kGroup));
      if (std::ssize(groups) * kGroup < width) continue;
      pieces.push_back(join(builder, groups));
      groups.clear();
    }
  }
  return pieces;
}

}  // namespace canela::cpu
