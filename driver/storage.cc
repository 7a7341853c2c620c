#include "driver/storage.h"

#include "ir/prim.gen.h"

namespace canela::driver {
namespace {

runtime::Storage::Buffer place(const fusion::Buffer& buffer, std::vector<Tensor>& constants) {
  using Kind = fusion::Buffer::Kind;
  using Place = runtime::Storage::Buffer::Place;
  const ir::Dim bytes = bytes_of(buffer);
  if (buffer.kind == Kind::input) return {Place::input, buffer.position, bytes};
  if (buffer.kind == Kind::result) return {Place::result, buffer.position, bytes};
  if (!buffer.is_compile_time()) return {Place::arena, 0, bytes};
  constants.push_back(buffer.kind == Kind::constant
                          ? ir::prim::ConstantOp{*buffer.value.node()}.data()
                          : Tensor(nullptr, buffer.dtype, {buffer.size.constant_term()}));
  return {Place::constant, constants.size() - 1, bytes};
}

}  // namespace

runtime::Storage storage_for(const fusion::KernelProgram& kernels) {
  runtime::Storage storage;
  for (const ir::Value result : kernels.graph->results()) storage.results.push_back(result.type());
  for (const ir::Write& write : kernels.graph->writes()) {
    storage.written_inputs.push_back(write.input);
  }
  for (const fusion::Buffer& buffer : kernels.buffers) {
    storage.buffers.push_back(place(buffer, storage.constants));
    if (!buffer.is_in_place) continue;
    const std::size_t input = storage.written_inputs[buffer.position - storage.output_count()];
    storage.buffers.back() = {runtime::Storage::Buffer::Place::input, input, bytes_of(buffer)};
    storage.updated_in_place.push_back(input);
  }
  return storage;
}

}  // namespace canela::driver
