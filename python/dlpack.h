// The part of DLPack 1.2's C ABI that nanobind does not declare.
#pragma once

#include <nanobind/ndarray.h>

#include <array>
#include <cstdint>
#include <optional>

#include "canela/device.h"
#include "ir/dtype_traits.h"

namespace canela::python::dlpack {

using Array = nanobind::dlpack::dltensor;
using Element = nanobind::dlpack::dtype;

inline constexpr std::int32_t kCpu = 1;
inline constexpr std::int32_t kCuda = 2;
inline constexpr std::int32_t kCudaPinned = 3;
inline constexpr std::int32_t kCudaManaged = 13;

inline constexpr std::uint32_t kMajorVersion = 1;

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

/// DLManagedTensorVersioned.
struct Managed {
  Version version;
  void* context;
  void (*deleter)(Managed* self);
  std::uint64_t flags;
  Array array;
};

/// DLPackExchangeAPI. Each function returns 0, or sets a Python error.
struct Exchange {
  Version version;
  void* previous;
  void* allocate;
  void* managed_from_object;
  int (*managed_to_object)(Managed* tensor, void** object);
  int (*array_from_object)(void* object, Array* array);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** stream);
};

/// The tensor in a versioned capsule. Null for any other object, or if the capsule has been opened.
inline const Managed* versioned_in(nanobind::handle capsule) {
  constexpr const char* kName = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  return static_cast<const Managed*>(PyCapsule_GetPointer(capsule.ptr(), kName));
}

/// As `versioned_in`, for a capsule with or without a version. Null too for an unknown version.
inline const Array* array_in(nanobind::handle capsule) {
  if (const Managed* managed = versioned_in(capsule))
    return managed->version.major == kMajorVersion ? &managed->array : nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") == 0) return nullptr;
  return static_cast<const Array*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
}

inline std::int32_t type_of(Device device) { return device == Device::cpu() ? kCpu : kCuda; }

inline std::optional<Device> device_of(std::int32_t type, std::int32_t id) {
  if (type == kCpu || type == kCudaPinned) return Device::cpu();
  return type == kCuda || type == kCudaManaged ? std::optional(Device::cuda(id)) : std::nullopt;
}

inline Element element_of(DType dtype) {
  using Code = nanobind::dlpack::dtype_code;
  // In the order of DTypeTraits::Kind.
  constexpr std::array kCodes{Code::Bool, Code::Int, Code::UInt, Code::Float};
  const ir::DTypeTraits& traits = ir::traits_of(dtype);
  const Code code = dtype == bf16 ? Code::Bfloat : kCodes[static_cast<std::size_t>(traits.kind)];
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(traits.bits), 1};
}

/// NumPy has no bfloat16. Paddle too hands over its bits as uint16.
inline Element for_numpy(Element element) {
  return element == element_of(bf16) ? nanobind::dtype<std::uint16_t>() : element;
}

inline std::optional<DType> dtype_of(Element element) {
  for (std::size_t i = ir::kDTypeTraits.size(); i-- > 0;) {
    if (const auto dtype = static_cast<DType>(i); element_of(dtype) == element) return dtype;
  }
  return std::nullopt;
}

}  // namespace canela::python::dlpack
