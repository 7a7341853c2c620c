#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <span>
#include <vector>

#include "canela/program.h"
#include "driver/compiled.h"
#include "python/strided.h"

namespace canela::python {

namespace nb = nanobind;

/// A Paddle tensor, and where its elements are.
struct Tensors {
  std::vector<nb::object> objects;
  std::vector<Strided> arrays;

  /// False if Canela cannot read it.
  bool add(nb::handle tensor);
};

/// A compiled program that Python calls, with the GIL released while it runs.
class Executable {
 public:
  Executable(const Program& program, const driver::Settings& settings);

  /// On Paddle tensors, giving Paddle tensors.
  std::vector<nb::object> run_on_paddle(const Tensors& inputs);
  /// On anything with the buffer or DLPack protocol, giving NumPy arrays.
  nb::list run_on_arrays(const nb::tuple& inputs);

  driver::Report report() const { return compiled_.report(); }

 private:
  std::vector<driver::Result> run(DenseArguments& arguments);

  driver::Compiled compiled_;
  std::vector<std::size_t> written_;
};

}  // namespace canela::python
