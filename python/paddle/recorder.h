#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <vector>

namespace canela::python {

namespace nb = nanobind;

/// The part of `segment.Segment` that runs for every op, which would cost more in Python than the
/// op does in Paddle. It holds no policy: Python makes the steps and the sites, and says which are
/// plain. A plain step at a plain site is recorded without entering Python.
class Recorder {
 public:
  /// `steps` and `sites` are Python's tables of known ones. `is_frozen` is None or tests a tensor.
  Recorder(nb::dict steps, nb::dict sites, nb::object is_frozen);

  /// A key for the arguments but for their tensors, those tensors, and their types at this use.
  nb::tuple describe(nb::handle args, nb::handle kwargs) const;
  /// The tensor's type at a use in the present mode of autograd, or None.
  nb::object type_of(nb::handle tensor) const;
  std::size_t add_input(nb::handle tensor, nb::handle type);
  /// Gives what the leaf would return, with a placeholder for each new tensor.
  nb::object add(nb::handle step, std::vector<nb::object> tensors, nb::handle site);
  /// As `add`. Gives null, and does nothing, unless all is plain.
  nb::object try_to_add(nb::handle leaf, nb::handle args, nb::handle kwargs, std::size_t site_hash);

  /// A `segment.Entry` and a `sites.Site` for each step.
  nb::list entries;
  nb::list sites;
  /// Each value's type. Values are numbered as they appear, and a write gives a tensor a new one.
  nb::list types;
  /// The real tensors that the steps read, by their first values.
  nb::dict inputs;
  // The next four dicts have tensors' ids as keys.
  /// The present value of each input and placeholder.
  nb::dict values;
  nb::dict placeholders;
  /// The first value of each input that is overwritten.
  nb::dict written;
  /// For a tensor that has or is a view, the ids of all that share its memory.
  nb::dict sharers;

  nb::object device = nb::none();
  /// Whether the segment has to run before it takes another step.
  bool is_closed = false;
  /// If false, `try_to_add` records nothing, so Python sees every call of a leaf.
  bool is_plain = true;
  /// Whether Python must be told when a shape is read.
  bool watches_shapes = false;

 private:
  nb::object split(nb::handle item, std::vector<nb::object>& tensors, int depth) const;
  nb::object type_of(nb::handle tensor, bool is_tracking) const;
  nb::object types_of(const std::vector<nb::object>& tensors) const;
  /// Null if the segment does not know the tensor.
  nb::handle value_of(nb::handle tensor) const;
  void note_view(nb::handle base, nb::handle view) const;
  void note_visit(nb::handle site);

  nb::dict steps_;
  nb::dict sites_;
  nb::object is_frozen_;
  nb::dict visits_;
};

void bind_recorder(nb::module_& module);

}  // namespace canela::python
