#pragma once

#include <stdexcept>

#include "canela/export.h"

namespace canela {

/// Base of every error that Canela throws.
class CANELA_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace canela
