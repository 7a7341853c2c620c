#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

#include "canela/device.h"
#include "canela/dtype.h"
#include "canela/export.h"

namespace canela {

/// A handle to a dense, row-major array. Copies share the memory.
class CANELA_API Tensor {
 public:
  /// Wraps the caller's memory, which must stay valid while the tensor is used. `owner`, if
  /// given, is held until the last copy goes. Throws on a negative or overflowing size.
  Tensor(void* data, DType dtype, std::vector<std::int64_t> shape,
         std::shared_ptr<void> owner = nullptr, Device device = {});

  /// Allocates uninitialized memory from Canela's pool. On a GPU it is ready for work on `stream`.
  static Tensor empty(DType dtype, std::vector<std::int64_t> shape, Device device = {},
                      Stream stream = {});

  /// A copy on `device`, made in order on `stream`. A copy to or from the CPU is complete on
  /// return.
  Tensor to(Device device, Stream stream = {}) const;

  Device device() const { return device_; }
  DType dtype() const { return dtype_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::int64_t numel() const { return numel_; }
  std::size_t nbytes() const { return static_cast<std::size_t>(numel_) * size_of(dtype_); }

  /// Throws unless T is the C++ type of the elements. For float16 and bfloat16 that is `uint16_t`,
  /// or a half type of your own. `void` and the byte types give the raw memory of any tensor.
  template <class T = void>
  T* data() const {
    using Element = std::remove_cv_t<T>;
    if constexpr (!kIsOneOf<Element, void, char, unsigned char, std::byte>) {
      require_elements(kind_of<Element>(), sizeof(Element));
    }
    return static_cast<T*>(data_);
  }

 private:
  enum class Kind : std::uint8_t { truth, signed_integer, unsigned_integer, floating, other };

  template <class T, class... Choices>
  static constexpr bool kIsOneOf = (std::is_same_v<T, Choices> || ...);
  template <class T>
  static constexpr Kind kind_of() {
    if (std::is_same_v<T, bool>) return Kind::truth;
    if (std::is_floating_point_v<T>) return Kind::floating;
    if (!std::is_integral_v<T>) return Kind::other;
    return std::is_signed_v<T> ? Kind::signed_integer : Kind::unsigned_integer;
  }
  void require_elements(Kind kind, std::size_t bytes) const;

  void* data_;
  Device device_;
  DType dtype_;
  std::vector<std::int64_t> shape_;
  std::int64_t numel_;
  std::shared_ptr<void> owner_;
};

}  // namespace canela
