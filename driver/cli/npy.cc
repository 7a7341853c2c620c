#include "driver/cli/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

#include "driver/cli/inputs.h"
#include "driver/model/output_file.h"
#include "ir/error.h"

namespace canela::cli {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr std::size_t kMaxHeaderBytes = 10'000;  // NumPy's own limit.
constexpr std::size_t kHeaderAlignment = 64;
// In the order of DType.
constexpr std::array<std::string_view, 10> kDescriptors = {"|b1", "|i1", "<i2", "<i4", "<i8",
                                                           "|u1", "<f2", "<u2", "<f4", "<f8"};

// The header is a Python dict. This is what follows one of its keys, between two characters.
std::string_view value_of(std::string_view header, std::string_view key, char open,
                          std::string_view close) {
  const std::size_t start = header.find(open, header.find(':', header.find(key)));
  const std::size_t end = header.find_first_of(close, start + 1);
  if (start == std::string_view::npos || end == std::string_view::npos) {
    fail("its header has no {}", key);
  }
  return header.substr(start + 1, end - start - 1);
}

DType dtype_in(std::string_view header) {
  const std::string_view descriptor = value_of(header, "'descr'", '\'', "'");
  const auto* found = std::ranges::find(kDescriptors, descriptor);
  if (found == kDescriptors.end()) {
    fail("expected little-endian bools, integers or floats, got the dtype '{}'", descriptor);
  }
  return static_cast<DType>(found - kDescriptors.begin());
}

// `stored` has the right shape, and its first axis varies fastest.
Tensor from_fortran_order(const Tensor& stored) {
  const Tensor dense = Tensor::empty(stored.dtype(), stored.shape());
  const std::size_t bytes = size_of(stored.dtype());
  for (std::int64_t from = 0; from < stored.numel(); ++from) {
    std::int64_t to = 0;
    for (std::int64_t rest = from; const std::int64_t size : stored.shape()) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(dense.data<char>() + to * bytes, stored.data<char>() + from * bytes, bytes);
  }
  return dense;
}

Tensor read_array(std::ifstream& file, std::uintmax_t left) {
  const auto take = [&](std::size_t bytes) {
    std::string taken(bytes, '\0');
    if (!file.read(taken.data(), std::ssize(taken))) fail("is truncated, or no .npy file");
    left -= bytes;
    return taken;
  };
  const std::string start = take(kNpyMagic.size() + 2);
  if (start.starts_with("PK")) fail("is an .npz archive; save one array with numpy.save");
  if (!start.starts_with(kNpyMagic)) fail("is no .npy file");
  const int version = static_cast<unsigned char>(start[kNpyMagic.size()]);
  if (version < 1 || version > 3) fail("has .npy version {}, and Canela reads 1 to 3", version);
  const std::string length = take(version == 1 ? 2 : 4);
  std::uint32_t header_bytes = 0;
  std::memcpy(&header_bytes, length.data(), length.size());
  if (header_bytes > kMaxHeaderBytes) fail("its header exceeds {} bytes", kMaxHeaderBytes);
  const std::string header = take(header_bytes);

  const Tensor declared(nullptr, dtype_in(header), sizes_in(value_of(header, "'shape'", '(', ")")));
  if (declared.nbytes() > left) {
    fail("is truncated: its shape takes {} bytes, and {} are left", declared.nbytes(), left);
  }
  const Tensor array = Tensor::empty(declared.dtype(), declared.shape());
  if (!file.read(array.data<char>(), static_cast<std::streamsize>(array.nbytes())))
    fail("cannot be read");
  // Any byte but 0 is true in NumPy, and kernels take only 1.
  for (std::int64_t i = 0; array.dtype() == boolean && i < array.numel(); ++i)
    array.data<char>()[i] = array.data<char>()[i] != 0 ? 1 : 0;
  const bool is_fortran =
      value_of(header, "'fortran_order'", ':', ",}").find("True") != std::string_view::npos;
  return is_fortran ? from_fortran_order(array) : array;
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path) {
  try {
    std::ifstream file(path, std::ios::binary);
    if (!file) fail("{}", std::generic_category().message(errno));
    return read_array(file, std::filesystem::file_size(path));
  } catch (const std::filesystem::filesystem_error& error) {
    fail("{}: {}", path.string(), error.code().message());
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{})}}",
                  kDescriptors[static_cast<std::size_t>(tensor.dtype())],
                  fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  const std::size_t before = kNpyMagic.size() + 4;
  header.append(kHeaderAlignment - 1 - (before + header.size()) % kHeaderAlignment, ' ') += '\n';
  const std::array<char, 4> version_and_length = {1, 0, static_cast<char>(header.size()),
                                                  static_cast<char>(header.size() >> 8)};
  driver::write_output_file(path, {kNpyMagic,
                                   {version_and_length.data(), version_and_length.size()},
                                   header,
                                   {tensor.data<char>(), tensor.nbytes()}});
}

}  // namespace canela::cli
