#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace canela::driver {

/// Throws unless each input is on `device`. A few integers that the program does not overwrite may
/// also be on the CPU.
void check_devices(const ir::Graph& program, std::span<const Tensor> inputs, Device device);

/// The first element of a tensor on any device. It waits for the stream.
std::int64_t read_integer(const Tensor& tensor, Stream stream);

/// A call's inputs, with those whose elements decide sizes copied to where the host can read them.
/// Each copy waits for the stream.
class HostInputs {
 public:
  HostInputs(std::span<const Tensor> inputs, Stream stream) : inputs_(inputs), stream_(stream) {}
  HostInputs(const HostInputs&) = delete;
  HostInputs& operator=(const HostInputs&) = delete;

  /// The inputs, with the copies made so far.
  std::span<const Tensor> get() const { return inputs_; }
  /// The inputs, with copies of all that this signature reads.
  std::span<const Tensor> for_signature(const ir::Signature& signature);
  /// The inputs, with copies of all that a compilation may read.
  std::span<const Tensor> for_example();

 private:
  void fetch(std::size_t position);

  std::span<const Tensor> inputs_;
  Stream stream_;
  std::vector<Tensor> fetched_;
};

}  // namespace canela::driver
