// Joins a recorded call to Paddle's autograd graph.
//
// A PyLayer cannot do it. In Paddle 3.3 a second backward pass through one crashes, and
// `paddle.grad` for some of its inputs raises. So the graph is made of Paddle's own ops on a token
// of one element, and hooks exchange the token's gradients for the real ones:
//
//     tensor -> link (gives) ----------------+-> sum (takes) -> view -> output
//     tensor -> link (gives) -+-> sum (group)+
//     tensor -> link (gives) -+              +-> sum (takes) -> view -> output
//
// Links and views keep these hooks apart from the user's. An output has an edge only to the
// variables that it depends on, through a group if other outputs do too. So Paddle visits just what
// it would after the eager call, and a tensor that no gradient reaches keeps None.
#pragma once

#include <nanobind/nanobind.h>

namespace canela::python {

void bind_autograd(nanobind::module_& module);

}  // namespace canela::python
