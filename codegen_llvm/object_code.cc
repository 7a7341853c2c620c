#include "codegen_llvm/object_code.h"

#include "codegen_llvm/jit/library.h"
#include "codegen_llvm/routines/routines.h"
#include "ir/interrupt.h"

namespace canela::cpu {

runtime::CpuCode link(ObjectCode code) {
  std::vector<std::string> objects;
  for (auto& [key, object] : code.objects) objects.push_back(std::move(object));
  const auto library = objects.empty() ? nullptr : std::make_shared<Library>(objects);
  const auto linked = [&](std::vector<ObjectCode::Step>& unlinked) {
    std::vector<runtime::Step> steps;
    for (auto& [nests, routine, chain] : unlinked) {
      check_interrupt();
      steps.push_back({.launches = {}, .chain = chain});
      if (routine) steps.back().launches = {launch_of(*routine)};
      for (auto& [object, launch] : nests) {
        launch.function =
            reinterpret_cast<runtime::NestFunction>(library->function(function_in(object)));
        steps.back().launches.push_back(std::move(launch));
      }
    }
    return steps;
  };
  return {linked(code.setup), linked(code.steps), library};
}

}  // namespace canela::cpu
