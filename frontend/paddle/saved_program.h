// What the readers of Paddle's two program formats have in common.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/graph_builder.h"
#include "frontend/input_file.h"
#include "frontend/paddle/saved_model.h"
#include "ir/error.h"

namespace canela::frontend {

inline constexpr std::size_t kMaxProgramBytes = std::size_t{256} << 20;

struct Parameter {
  std::string name;
  TensorType type;
};

using Constants = std::map<std::string, Tensor>;

/// Runs `read`, and prefixes the message of any error with `noun 'name'`.
template <class Read>
auto about(std::string_view noun, std::string_view name, const Read& read) {
  try {
    return read();
  } catch (const Unsupported& error) {
    unsupported("{} '{:.200}': {}", noun, name, error.what());
  } catch (const Error& error) {
    fail("{} '{:.200}': {}", noun, name, error.what());
  }
}

/// A parsed program that waits for its weights.
struct SavedProgram {
  /// The parameters whose data is saved with the model.
  std::vector<Parameter> parameters;
  std::function<SavedModel(const Constants&)> build;
};

}  // namespace canela::frontend
