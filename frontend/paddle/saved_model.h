#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "canela/tensor.h"
#include "ir/graph.h"

namespace canela::frontend {

struct SavedModel {
  std::shared_ptr<ir::Graph> graph;
  std::vector<std::string> output_names;
};

/// The program file of the Paddle model that `path` names (the file, its prefix or its folder);
/// nothing if it may be text IR. Throws for a folder with no model or several, and for a file that
/// is known to be something else.
std::optional<std::filesystem::path> find_saved_model(const std::filesystem::path& path);

/// Reads a model with its inputs in feed order, outputs in fetch order and weights as constants.
/// `keep` gets all the weights once they are read, and returns the tensors for the graph to hold.
SavedModel read_saved_model(const std::filesystem::path& program_file,
                            const std::function<std::vector<Tensor>(std::vector<Tensor>)>& keep);

}  // namespace canela::frontend
