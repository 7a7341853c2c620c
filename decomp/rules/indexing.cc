// The rules of ops/indexing.yaml.
#include "decomp/rules.gen.h"
#include "decomp/support/positions.h"
#include "decomp/support/sliding.h"

namespace canela::decomp::rules {

Value gather(Value x, Value index, std::int64_t axis) {
  const std::size_t along = checked_axis(axis, x.rank());
  return slices_at(x, along, wrapped(as_vector(indices(index, "index")), x.size(along)));
}

Value index_select(Value x, Value index, std::int64_t axis) {
  require_min_rank(index, 1, "index");
  return gather(x, index, axis);
}

Value gather_nd(Value x, Value index) {
  require_min_rank(x, 1, "x");
  require_min_rank(index, 1, "index");
  // The last axis sets the result's rank.
  shapes(x).require_at_least(static_cast<std::int64_t>(x.rank()), index.size(index.rank() - 1),
                             "the rank of 'x'");
  Values chosen = unbind(indices(index, "index"), -1);
  for (std::size_t axis = 0; axis < chosen.size(); ++axis) {
    chosen[axis] = wrapped(chosen[axis], x.size(axis));
  }
  return indexed(x, 0, chosen, spliced(index.shape(), index.rank() - 1, 1, {}));
}

Value take_along_axis(Value arr, Value indices, std::int64_t axis) {
  const std::size_t along = checked_axis(axis, arr.rank());
  require_rank(indices, arr.rank(), "indices");
  return picked_along(arr, along, wrapped(decomp::indices(indices, "indices"), arr.size(along)));
}

Value index_sample(Value x, Value index) {
  require_rank(x, 2, "x");
  require_rank(index, 2, "index");
  shapes(x).require_equal(index.size(0), x.size(0), "the size of axis 0 of 'index'");
  return picked_along(x, 1, indices(index, "index"));
}

Value embedding(Value x, Value weight, std::int64_t padding_idx) {
  require_rank(weight, 2, "weight");
  const Value ids = indices(x, "x");
  if (padding_idx == -1) return indexed(weight, 0, {ids}, ids.shape());
  const Value is_padding = eq(ids, padding_idx);
  const Value rows = indexed(weight, 0, {select(is_padding, 0, ids)}, ids.shape());
  return select(with_trailing_ones(is_padding, 1), 0, rows);
}

Value unfold(Value x, const Ints& kernel_sizes, const Ints& strides, const Ints& paddings,
             const Ints& dilations) {
  require_rank(x, 4, "x");
  if (kernel_sizes.size() != 2 || paddings.size() != 4) {
    fail("expected 2 kernel sizes and 4 paddings, got {} and {}", kernel_sizes.size(),
         paddings.size());
  }
  const SlideOptions options{
      strides, {paddings[0], paddings[2], paddings[1], paddings[3]}, dilations};
  const Slides slides = fitted_slides(x, 2, {kernel_sizes[0], kernel_sizes[1]}, options);
  const Value columns = permuted(windows(x, 2, slides, std::int64_t{0}), {0, 1, 4, 5, 2, 3});
  return reshaped(columns,
                  {x.size(0), count_along(columns, {1, 2, 3}), count_along(columns, {4, 5})});
}

}  // namespace canela::decomp::rules
