#include "runtime/storage.h"

namespace canela::runtime {

using Place = Storage::Buffer::Place;

Storage Storage::for_setup() const {
  Storage setup{.constants = constants, .buffers = buffers};
  for (Buffer& buffer : setup.buffers) {
    if (buffer.place != Place::constant) buffer.place = Place::arena;
  }
  return setup;
}

void Storage::keep_constants_of(const StepBuffers& steps) {
  std::vector<Tensor> kept(constants.size(), Tensor(nullptr, u8, {0}));
  for (const auto& step : steps) {
    for (const std::size_t id : step) {
      const std::size_t position = buffers[id].position;
      if (buffers[id].place == Place::constant) kept[position] = constants[position];
    }
  }
  constants = std::move(kept);
}

}  // namespace canela::runtime
