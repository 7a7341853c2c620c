#include "frontend/saved_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <system_error>

#include "frontend/input_file.h"
#include "frontend/legacy_reader.h"
#include "frontend/pir_reader.h"
#include "frontend/weights.h"

namespace canela::frontend {
namespace {

namespace fs = std::filesystem;

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error) && !fs::is_directory(path, error);
}

fs::path with_extension(fs::path path, const char* extension) {
  return path.replace_extension(extension);
}

// Folders hold other JSON too, such as a tokenizer's. Paddle writes the header first.
bool looks_like_pir(const fs::path& file) {
  try {
    InputFile input(file);
    return input.read(std::min<std::uint64_t>(input.left(), 256)).find("\"base_code\"") !=
           std::string::npos;
  } catch (const Error&) {
    return false;
  }
}

bool is_legacy_name(const fs::path& file) {
  return file.extension() == ".pdmodel" || file.filename() == "__model__" ||
         file.filename() == "model";
}

fs::path program_in(const fs::path& folder) {
  std::set<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& file = entry->path();
    if (file.filename().string().starts_with('.') || !is_there(file)) continue;
    const bool is_pir = file.extension() == ".json" &&
                        (is_there(with_extension(file, ".pdiparams")) || looks_like_pir(file));
    if (is_pir || is_legacy_name(file)) found.insert(file);
  }
  if (error) fail("cannot read it: {}", error.message());
  // One model may be there in both formats.
  std::vector<std::string> names;
  for (const fs::path& file : found) {
    if (file.extension() != ".pdmodel" || !found.contains(with_extension(file, ".json")))
      names.push_back(file.filename().string());
  }
  if (names.empty()) fail("this folder has no Paddle model (NAME.json, NAME.pdmodel or __model__)");
  if (names.size() > 1)
    fail("this folder has several models, so name one: {}", fmt::join(names, ", "));
  return folder / names.front();
}

std::vector<fs::path> combined_files(const fs::path& program) {
  if (program.has_extension()) return {with_extension(program, ".pdiparams")};
  std::vector<fs::path> files;
  for (const char* name : {"__params__", "params", "__variables__"})
    files.push_back(program.parent_path() / name);
  return files;
}

// Paddle makes a folder of each part of a name with slashes.
fs::path own_file(const fs::path& program, const std::string& name) {
  const fs::path relative(name);
  if (name.empty() || name.find('\0') != std::string::npos || relative.is_absolute() ||
      std::ranges::count(relative, "..") > 0) {
    fail("{}: the parameter name '{:.200}' does not name a file in the model's folder",
         program.string(), valid_text(name.c_str()));
  }
  return program.parent_path() / relative;
}

std::vector<Tensor> weights_of(const fs::path& program, const std::vector<Parameter>& parameters) {
  if (parameters.empty()) return {};
  const std::vector<fs::path> combined = combined_files(program);
  if (const auto file = std::ranges::find_if(combined, is_there); file != combined.end())
    return read_weights(*file, parameters);
  std::vector<fs::path> files;
  files.reserve(parameters.size());
  for (const Parameter& parameter : parameters) files.push_back(own_file(program, parameter.name));
  if (std::ranges::none_of(files, is_there)) {
    fail("{}: its weights are missing: expected {} beside it, or a file for each parameter",
         program.string(), combined.front().filename().string());
  }
  std::vector<Tensor> tensors;
  tensors.reserve(files.size());
  for (std::size_t i = 0; i < files.size(); ++i)
    tensors.push_back(read_weights(files[i], {&parameters[i], 1}).front());
  return tensors;
}

SavedProgram open_program(const fs::path& file) {
  InputFile input(file);
  if (input.left() == 0) fail("the file is empty");
  if (input.left() > kMaxProgramBytes)
    fail("expected a program of at most {} MB, got {} bytes", kMaxProgramBytes >> 20, input.left());
  std::string bytes = input.read(input.left());
  return file.extension() == ".json" ? open_pir(bytes) : open_legacy(std::move(bytes));
}

}  // namespace

std::optional<fs::path> find_saved_model(const fs::path& path) {
  std::error_code error;
  if (is_there(path) && (path.extension() == ".json" || is_legacy_name(path))) return path;
  const bool is_weights = path.extension() == ".pdiparams";
  if (is_there(path) && !is_weights) return std::nullopt;
  const std::string prefix = (is_weights ? with_extension(path, "") : path).string();
  for (const char* extension : {".json", ".pdmodel"}) {
    if (is_there(prefix + extension)) return prefix + extension;
  }
  if (fs::is_directory(path, error)) return naming(path, [&] { return program_in(path); });
  if (is_there(path))
    fail("{}: these weights have no .json or .pdmodel beside them", path.string());
  return std::nullopt;
}

SavedModel read_saved_model(const fs::path& program_file,
                            const std::function<std::vector<Tensor>(std::vector<Tensor>)>& keep) {
  SavedProgram program = naming(program_file, [&] { return open_program(program_file); });
  std::ranges::sort(program.parameters, {}, &Parameter::name);
  std::vector<Tensor> weights = weights_of(program_file, program.parameters);
  weights = keep(std::move(weights));
  Constants constants;
  for (std::size_t i = 0; i < weights.size(); ++i)
    constants.emplace(program.parameters[i].name, std::move(weights[i]));
  return naming(program_file, [&] { return program.build(constants); });
}

}  // namespace canela::frontend
