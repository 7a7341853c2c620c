// How work in Canela gets on with the interpreter: its lock, its signals and its exit.
#pragma once

#include <nanobind/nanobind.h>

#include "ir/interrupt.h"

namespace canela::python {

/// From now on, this thread sleeps for good where an exiting interpreter would end it.
void park_at_exit();

/// Releases the GIL. Long work still runs Python's signal handlers, and ends with what they raise.
class Released {
 public:
  Released();

 private:
  nanobind::gil_scoped_release gil_;
  Interruptible interruptible_;
};

}  // namespace canela::python
