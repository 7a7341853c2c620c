#include "driver/compiled_file.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "ir/error.h"
#include "ir/type.h"

namespace canela::driver {
namespace {

using runtime::Digest;
using Magic = std::array<char, 8>;

// No text begins like this.
constexpr Magic kMagic = {'\x89', 'C', 'A', 'N', 'E', 'L', 'A', '\n'};
constexpr std::uint64_t kFileVersion = 1;
constexpr std::uint64_t kMaxManifestBytes = std::uint64_t{1} << 30;

struct FileHeader {
  Magic magic;
  std::uint64_t version;
  std::uint64_t manifest_bytes;
  Digest manifest_checksum;
};
static_assert(sizeof(FileHeader) == 40);

enum ManifestField : std::uint8_t {
  kProgram = 1,
  kWeight,
  kOutputName,
  kIsSavedModel,
  kShape,
  kCpuIsa,
  kCode,
};

// The one message that serves weights (dtype, sizes, checksum), shapes (name, sizes) and code (key,
// bytes).
struct Entry {
  enum Field : std::uint8_t { kLabel = 1, kSizes, kBytes };

  std::string_view label;
  std::vector<std::int64_t> sizes;
  std::string_view bytes;

  void add_to(protozero::pbf_writer& manifest, ManifestField field) const {
    protozero::pbf_writer entry(manifest, field);
    entry.add_bytes(kLabel, label.data(), label.size());
    entry.add_packed_int64(kSizes, sizes.begin(), sizes.end());
    entry.add_bytes(kBytes, bytes.data(), bytes.size());
  }
};

constexpr std::uint32_t delimited(std::uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited);
}

std::string_view next_bytes(protozero::pbf_reader& message) {
  const auto view = message.get_view();
  return {view.data(), view.size()};
}

Entry next_entry(protozero::pbf_reader& manifest) {
  Entry entry;
  for (protozero::pbf_reader message = manifest.get_message(); message.next();) {
    if (message.tag_and_type() == delimited(Entry::kLabel)) {
      entry.label = next_bytes(message);
    } else if (message.tag_and_type() == delimited(Entry::kBytes)) {
      entry.bytes = next_bytes(message);
    } else if (message.tag_and_type() == delimited(Entry::kSizes)) {
      for (const std::int64_t size : message.get_packed_int64()) entry.sizes.push_back(size);
    } else {
      message.skip();
    }
  }
  return entry;
}

std::string_view bytes_in(const Tensor& tensor) { return {tensor.data<char>(), tensor.nbytes()}; }

std::string manifest_of(const CompiledFile& file) {
  std::string bytes;
  protozero::pbf_writer manifest(bytes);
  manifest.add_string(kProgram, file.program);
  for (const Tensor& weight : file.weights) {
    Entry{name_of(weight.dtype()), weight.shape(), runtime::digest_of({bytes_in(weight)}).view()}
        .add_to(manifest, kWeight);
  }
  for (const std::string& name : file.output_names) manifest.add_string(kOutputName, name);
  manifest.add_bool(kIsSavedModel, file.is_saved_model);
  for (const auto& [name, sizes] : file.shapes) Entry{name, sizes, ""}.add_to(manifest, kShape);
  manifest.add_string(kCpuIsa, file.cpu_isa);
  for (const auto& [key, code] : file.code) Entry{key.view(), {}, code}.add_to(manifest, kCode);
  return bytes;
}

class CompiledFileReader {
 public:
  explicit CompiledFileReader(const std::filesystem::path& path)
      : stream_(path, std::ios::binary), left_(std::filesystem::file_size(path)) {}

  CompiledFile read() {
    const std::string manifest = read_manifest();
    CompiledFile file;
    for (protozero::pbf_reader message(manifest); message.next();) read_field(message, file);
    if (left_ > 0) fail("is damaged: {} bytes follow its end", left_);
    return file;
  }

 private:
  void require(std::uint64_t bytes, std::string_view what) const {
    if (bytes > left_) fail("is truncated: {} takes {} bytes, and {} are left", what, bytes, left_);
  }

  void take(void* into, std::uint64_t bytes) {
    if (!stream_.read(static_cast<char*>(into), static_cast<std::streamsize>(bytes))) {
      fail("cannot be read: {}", std::generic_category().message(errno));
    }
    left_ -= bytes;
  }

  std::string read_manifest() {
    FileHeader header{};
    require(sizeof header, "its header");
    take(&header, sizeof header);
    if (header.version != kFileVersion) {
      fail("has format version {}, and this Canela reads up to {}", header.version, kFileVersion);
    }
    require(header.manifest_bytes, "its program and code");
    if (header.manifest_bytes > kMaxManifestBytes) fail("exceeds 1 GiB of program and code");
    std::string manifest(header.manifest_bytes, '\0');
    take(manifest.data(), manifest.size());
    if (runtime::digest_of({manifest}) != header.manifest_checksum) {
      fail("is damaged: its program and code fail their checksum");
    }
    return manifest;
  }

  Tensor read_weight(const Entry& entry, std::size_t position) {
    const auto dtype = ir::dtype_named(entry.label);
    if (!dtype || entry.sizes.size() > ir::kMaxRank) fail("weight {} has no valid type", position);
    require(Tensor(nullptr, *dtype, entry.sizes).nbytes(), fmt::format("weight {}", position));
    Tensor weight = ir::make_literal(*dtype, entry.sizes);
    take(weight.data(), weight.nbytes());
    if (runtime::digest_of({bytes_in(weight)}).view() != entry.bytes) {
      fail("is damaged: weight {} fails its checksum", position);
    }
    return weight;
  }

  void read_field(protozero::pbf_reader& message, CompiledFile& file) {
    switch (message.tag_and_type()) {
      case delimited(kProgram):
        file.program = next_bytes(message);
        break;
      case delimited(kWeight):
        file.weights.push_back(read_weight(next_entry(message), file.weights.size()));
        break;
      case delimited(kOutputName):
        file.output_names.emplace_back(next_bytes(message));
        break;
      case protozero::tag_and_type(kIsSavedModel, protozero::pbf_wire_type::varint):
        file.is_saved_model = message.get_uint64() != 0;
        break;
      case delimited(kShape): {
        const Entry entry = next_entry(message);
        file.shapes.emplace(entry.label, entry.sizes);
        break;
      }
      case delimited(kCpuIsa):
        file.cpu_isa = next_bytes(message);
        break;
      case delimited(kCode): {
        const Entry entry = next_entry(message);
        Digest key{};
        entry.label.copy(key.bytes.data(), key.bytes.size());
        file.code.emplace(key, entry.bytes);
        break;
      }
      default:
        message.skip();
    }
  }

  std::ifstream stream_;
  std::uint64_t left_;
};

}  // namespace

bool CompiledFile::is_at(const std::filesystem::path& path) {
  // Looking into a pipe would take its bytes from the reader of text.
  std::error_code ignored;
  Magic start{};
  return std::filesystem::is_regular_file(path, ignored) &&
         std::ifstream(path, std::ios::binary).read(start.data(), start.size()) && start == kMagic;
}

CompiledFile CompiledFile::read(const std::filesystem::path& path) {
  try {
    return CompiledFileReader(path).read();
  } catch (const protozero::exception& error) {
    fail("{}: is damaged: {}", path.string(), error.what());
  } catch (const std::runtime_error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

void CompiledFile::write(const std::filesystem::path& path) const {
  const std::string manifest = manifest_of(*this);
  if (manifest.size() > kMaxManifestBytes)
    fail("{}: exceeds 1 GiB of program and code", path.string());
  const FileHeader header{kMagic, kFileVersion, manifest.size(), runtime::digest_of({manifest})};

  const std::string draft = fmt::format("{}.{}.part", path.string(), gettid());
  std::ofstream stream(draft, std::ios::binary);
  stream.write(reinterpret_cast<const char*>(&header), sizeof header) << manifest;
  for (const Tensor& weight : weights) stream << bytes_in(weight);
  stream.close();
  if (!stream || std::rename(draft.c_str(), path.c_str()) != 0) {
    const std::string cause = std::generic_category().message(errno);
    unlink(draft.c_str());
    fail("cannot write {}: {}", path.string(), cause);
  }
}

}  // namespace canela::driver
