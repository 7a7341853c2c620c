// Loads and stores of some of a vector's lanes, where the others lie in pages that fault.
#include "codegen_llvm/emit/memory.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <llvm/IR/Module.h>
#include <sys/mman.h>

#include <numeric>

#include "tests/codegen_llvm/emit/loops.h"

namespace canela::cpu {
namespace {

using Bytes = std::vector<std::uint8_t>;

/// Of the lanes from `first` up to `end`. LLVM knows those, but not whether the access happens.
struct PartialAccess {
  DType dtype;
  int width;
  int stride;
  int first;
  int end;
  bool is_store;

  std::string name() const {
    return fmt::format("{}_{}x{}_stride{}_lanes{}to{}", is_store ? "store" : "load", width,
                       name_of(dtype), stride, first, end);
  }
  std::int64_t offset_of(int lane) const {
    return std::int64_t{lane} * stride * static_cast<std::int64_t>(size_of(dtype));
  }
};

// `void f(ptr memory, ptr vector, i64 happens)`
void emit_access(const PartialAccess& access, const Target& target, llvm::Module& module) {
  llvm::IRBuilder<> b(module.getContext());
  auto* function = llvm::Function::Create(
      llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getPtrTy(), b.getInt64Ty()}, false),
      llvm::Function::ExternalLinkage, access.name(), module);
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", function));
  Loops loops(b, nullptr);
  Memory memory(b, loops, target);
  const Dim lane = Dim::index(0, access.width);
  loops.bind(lane, b.getInt64(0));
  const Array array{function->getArg(0), Elementwise(b, target).memory_type(access.dtype), 0};
  llvm::Value* happens = b.CreateIsNotNull(function->getArg(2));
  const Lanes all{lane, access.width, access.width};
  if (access.is_store) {
    llvm::Type* type = llvm::FixedVectorType::get(array.element, access.width);
    llvm::Value* count = b.CreateSelect(happens, b.getInt64(access.end), b.getInt64(0));
    memory.store(array, lane * access.stride, {lane, access.width, access.width, count},
                 b.CreateAlignedLoad(type, function->getArg(1), llvm::Align(1)));
    memory.flush();
  } else {
    llvm::Value* is_wanted = b.CreateAnd(loops.nonnegative(lane - access.first, all),
                                         loops.nonnegative(access.end - 1 - lane, all));
    llvm::Value* guard = b.CreateAnd(loops.splat(happens, access.width), is_wanted);
    b.CreateAlignedStore(memory.load(array, lane * access.stride, all, guard), function->getArg(1),
                         llvm::Align(1));
  }
  b.CreateRetVoid();
}

// Some masks leave out a whole register of the vector.
std::vector<PartialAccess> partial_accesses(const Target& target) {
  std::vector<PartialAccess> accesses;
  for (const DType dtype : {u8, f16, i32, i64, f32, f64}) {
    for (const int width : {target.lanes(), 2 * target.lanes()}) {
      const int half = width / 2;
      for (const int stride : {1, 2, 9}) {
        for (const auto& [first, end] :
             {std::pair(0, half), std::pair(half, width), std::pair(1, half + 1)}) {
          accesses.push_back({dtype, width, stride, first, end, /*is_store=*/false});
        }
        accesses.push_back({dtype, width, stride, 0, half, /*is_store=*/true});
      }
    }
  }
  return accesses;
}

class PartialVector : public testing::Test {
 protected:
  using Function = void (*)(std::uint8_t* memory, std::uint8_t* vector, std::int64_t happens);
  static constexpr std::int64_t kPageBytes = 4096;

  PartialVector() { mprotect(page_.data(), page_.size(), PROT_READ | PROT_WRITE); }
  ~PartialVector() override { munmap(page_.data() - kPageBytes, 3 * kPageBytes); }

  // `start` is where lane 0 lies, from the start of the page.
  void check(const PartialAccess& access, Function function, std::int64_t start, bool happens) {
    const auto size = static_cast<std::int64_t>(size_of(access.dtype));
    std::iota(page_.begin(), page_.end(), 1);
    Bytes vector(access.width * size, 0xff);
    Bytes expected_page(page_.begin(), page_.end());
    Bytes expected_vector(vector.size(), access.is_store ? 0xff : 0);
    for (int lane = access.first; happens && lane < access.end; ++lane) {
      std::uint8_t* in_page = &expected_page.at(start + access.offset_of(lane));
      std::uint8_t* in_vector = &expected_vector.at(lane * size);
      std::copy_n(access.is_store ? in_vector : in_page, size,
                  access.is_store ? in_page : in_vector);
    }
    function(page_.data() + start, vector.data(), happens ? 1 : 0);
    EXPECT_EQ(vector, expected_vector) << access.name();
    EXPECT_TRUE(std::ranges::equal(page_, expected_page)) << access.name();
  }

 private:
  std::span<std::uint8_t> page_{
      static_cast<std::uint8_t*>(
          mmap(nullptr, 3 * kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) +
          kPageBytes,
      kPageBytes};
};

TEST_F(PartialVector, TouchesOnlyItsOwnLanesInEveryDtypeAndInstructionSet) {
  for (const Isa isa : host_isas()) {
    SCOPED_TRACE(name_of(isa));
    const Target target = Target::named(name_of(isa));
    const std::vector<PartialAccess> accesses = partial_accesses(target);
    Module module(target);
    for (const PartialAccess& access : accesses) emit_access(access, target, module.get());
    optimize(module, target);
    const Library library(std::vector{compile_object(module, target)});
    for (const PartialAccess& access : accesses) {
      const auto function = reinterpret_cast<Function>(library.function(access.name()));
      const auto size = static_cast<std::int64_t>(size_of(access.dtype));
      check(access, function, -access.offset_of(access.first), /*happens=*/true);
      check(access, function, kPageBytes - size - access.offset_of(access.end - 1),
            /*happens=*/true);
      check(access, function, kPageBytes, /*happens=*/false);
    }
  }
}

}  // namespace
}  // namespace canela::cpu
