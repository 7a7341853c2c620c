// How the movement primitives map an index of their result to an index of their operand.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace canela::fusion {

/// One Dim for each axis.
using Index = std::vector<ir::Dim>;

/// Whether it is a reshape, transpose, slice or broadcast.
bool is_movement(const ir::Node& node);
bool moves_last_axis(const ir::Node& node);
double typical_numel(ir::Value value);
Index operand_index(const ir::Node& movement, const Index& index);

ir::Dim linearize(const Index& index, const ir::Shape& shape);

/// The first value on the way back that no movement primitive makes.
ir::Value behind_views(ir::Value value);

/// What a routine reads from memory. A scatter into one repeated element, as a gradient's zeros
/// are, takes just that element.
ir::Values stored_operands(const ir::Operation& routine);

/// The value whose memory `value` shares: a reshape moves nothing.
ir::Value storage_of(ir::Value value);

/// A value as a window on the dense memory of another.
struct StridedView {
  ir::Value base;
  ir::Dim offset;
  ir::Shape strides;
};
/// What a gather reads. One that reads elements many times gets its source transposed beforehand.
StridedView source_of(const ir::Node& gather);

}  // namespace canela::fusion
