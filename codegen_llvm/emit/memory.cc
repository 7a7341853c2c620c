#include "codegen_llvm/emit/memory.h"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <bit>

#include "codegen_llvm/schedule/vectorize.h"
#include "codegen_llvm/target/x86.h"

namespace canela::cpu {
namespace {

using llvm::Value;

// The widest vector: four 512-bit registers' worth of lanes, in float64.
constexpr std::size_t kMaxVectorBytes = 512;

llvm::Align alignment(const Array& array) {
  return llvm::Align(array.element->getScalarSizeInBits() / 8);
}

llvm::Type* type_of(const Array& array, int width) {
  return width == 1 ? array.element : llvm::FixedVectorType::get(array.element, width);
}

bool is_vector(const Value* value) { return value != nullptr && width_of(value) > 1; }

bool is_short(std::optional<std::int64_t> stride) {
  return stride && *stride > 1 && *stride <= kMaxShuffledStride;
}

}  // namespace

Value* Memory::load(const Array& array, const Dim& unfixed, const Lanes& lanes, Value* guard,
                    Value* offset) {
  if (std::ranges::find(pending_, &array, &Pending::array) != pending_.end()) flush();
  const Dim address = loops_.with_fixed_indices(unfixed);
  const auto position = [&](Value* affine) {
    if (offset == nullptr) return affine;
    const int width = std::max(width_of(affine), width_of(offset));
    return builder_.CreateAdd(loops_.splat(affine, width), loops_.splat(offset, width));
  };
  const auto start = [&] { return pointer(array, position(loops_.emit(address))); };

  if (array.is_per_lane) {
    const Lanes all{lanes.index, lanes.width, lanes.width};
    return load_run(array, pointer(array, loops_.emit(address * lanes.width)), all, guard);
  }
  if (!lanes.moves(address) && !is_vector(offset) && !is_vector(guard)) {
    return load_run(array, start(), {}, guard);
  }
  const auto stride = is_vector(offset) ? std::nullopt : constant_stride(address, lanes.index);
  if (stride == 1) return load_run(array, start(), lanes, guard);
  if (stride == -1 && lanes.is_full() && !is_vector(guard)) {
    Value* lowest = builder_.CreateConstGEP1_64(array.element, start(), 1 - lanes.width);
    return builder_.CreateVectorReverse(load_run(array, lowest, lanes, guard));
  }
  if (is_short(stride) && offset == nullptr) {
    return load_strided(array, address, lanes, static_cast<int>(*stride), guard);
  }
  if (lanes.period > 1 && !is_vector(offset) && !is_vector(guard)) {
    const int step = step_of_repeats(address, lanes.index, lanes.period);
    if (step > 1 && guard == nullptr && offset == nullptr) {
      if (Value* members = load_of_groups(array, address, lanes)) return members;
    }
    if (step > 0) return load_repeated(array, start(), lanes, step, guard);
  }
  return gather(array, position(loops_.emit(address, lanes)), lanes, guard);
}

Value* Memory::load_run(const Array& array, Value* start, const Lanes& lanes, Value* guard) {
  llvm::Type* type = type_of(array, lanes.width);
  if (lanes.dynamic_count != nullptr || is_vector(guard)) {
    return builder_.CreateMaskedLoad(type, start, alignment(array),
                                     mask_for_load(array, active(lanes, guard)),
                                     llvm::Constant::getNullValue(type));
  }
  if (lanes.count == 0) return llvm::Constant::getNullValue(type);
  if (guard != nullptr) start = builder_.CreateSelect(guard, start, zeros());
  if (lanes.is_full()) return builder_.CreateAlignedLoad(type, start, alignment(array));
  if (is_best_masked(array, lanes)) {
    return builder_.CreateMaskedLoad(type, start, alignment(array), loops_.mask(lanes),
                                     llvm::Constant::getNullValue(type));
  }
  // LLVM splits an odd length into whole loads, which every instruction set has for every type.
  llvm::Type* exact = llvm::FixedVectorType::get(array.element, lanes.count);
  return take_lanes(builder_, builder_.CreateAlignedLoad(exact, start, alignment(array)), 0,
                    lanes.width);
}

// Otherwise 13 elements, say, take three accesses and the shuffles between them.
bool Memory::is_best_masked(const Array& array, const Lanes& lanes) const {
  return target_.masks == Target::Masks::registers && !array.is_per_lane && !lanes.is_full() &&
         std::popcount(static_cast<unsigned>(lanes.count)) > 1 && lanes.count > 3;
}

// Reads whole records where they are known to exist, so that their fields share the loads.
Value* Memory::load_strided(const Array& array, const Dim& address, const Lanes& lanes, int stride,
                            Value* guard) {
  int field = static_cast<int>(((address.constant_term() % stride) + stride) % stride);
  const bool is_whole = provably_within(address - field, array.size - stride + 1);
  if (!is_whole) field = 0;
  Vectors pieces;
  for (int piece = 0; piece < stride; ++piece) {
    Lanes part = piece_of_records(lanes, stride, piece, is_whole ? 0 : stride - 1);
    // A short last part starts early instead, to be one whole load.
    const bool moves_back = piece > 0 && part.count > 0 && !is_vector(guard);
    const int shift = moves_back ? part.width - part.count : 0;
    part.count += shift;
    Value* start = pointer(array, loops_.emit(address - field + Dim(piece) * lanes.width - shift));
    Value* wanted = is_vector(guard) ? spread_field(builder_, guard, stride, field, piece) : guard;
    pieces.push_back(
        take_lanes(builder_, load_run(array, start, part, wanted), shift, lanes.width));
  }
  return pick_field(builder_, pieces, stride, field);
}

Value* Memory::load_repeated(const Array& array, Value* start, const Lanes& lanes, int step,
                             Value* guard) {
  const int span = (lanes.count / lanes.period - 1) * step + 1;
  std::vector<int> sources(lanes.width);
  for (int i = 0; i < lanes.count; ++i) sources[i] = i / lanes.period * step;
  return builder_.CreateShuffleVector(
      load_run(array, start, {lanes.index, lanes.width, span}, guard), sources);
}

// In a grouped convolution, the lanes of a group all read one of its channels, and a loop goes
// through those channels. So the groups are one whole vector, from which each iteration picks.
Value* Memory::load_of_groups(const Array& array, const Dim& address, const Lanes& lanes) {
  const auto member = member_of_group(address, lanes.index, lanes.period);
  if (!member || !target_.has_permutes || array.element->getScalarSizeInBits() != 32 ||
      lanes.width != target_.lanes()) {
    return nullptr;
  }
  std::vector<std::uint32_t> firsts(lanes.width);
  for (int i = 0; i < lanes.width; ++i) firsts[i] = i - i % lanes.period;
  Value* sources = builder_.CreateAdd(
      llvm::ConstantDataVector::get(builder_.getContext(), firsts),
      loops_.splat(builder_.CreateTrunc(loops_.emit(*member), builder_.getInt32Ty()), lanes.width));
  Value* groups = load_run(array, pointer(array, loops_.emit(address - *member)), lanes, nullptr);
  Value* words = builder_.CreateBitCast(groups, sources->getType());
  return builder_.CreateBitCast(x86::permute(builder_, words, sources), groups->getType());
}

Value* Memory::load_nearby(const Array& array, Value* row, Value* offsets, const Lanes& lanes,
                           const std::function<Value*()>& otherwise) {
  if (array.is_per_lane || !is_vector(offsets) || !pending_.empty()) return otherwise();
  Value* first = builder_.CreateExtractElement(offsets, std::uint64_t{0});
  Value* steps = builder_.CreateSub(offsets, loops_.splat(first, lanes.width));
  Value* is_far =
      builder_.CreateICmpUGE(steps, llvm::ConstantInt::get(steps->getType(), lanes.width));
  Value* start = builder_.CreateAdd(row, first);
  Value* is_near = builder_.CreateAnd(
      builder_.CreateNot(builder_.CreateOrReduce(builder_.CreateAnd(is_far, loops_.mask(lanes)))),
      builder_.CreateICmpULT(start, loops_.emit(max(array.size - lanes.width + 1, 0))));

  llvm::Type* type = type_of(array, lanes.width);
  llvm::AllocaInst* result = loops_.variable(type);
  const auto permute = [&] {
    llvm::Type* words = type->getWithNewType(builder_.getInt32Ty());
    Value* run = builder_.CreateAlignedLoad(words, pointer(array, start), alignment(array));
    Value* picked = x86::permute(builder_, run, builder_.CreateTrunc(steps, words));
    builder_.CreateStore(builder_.CreateBitCast(picked, type), result);
  };
  loops_.usually(is_near, permute, [&] { builder_.CreateStore(otherwise(), result); });
  return builder_.CreateLoad(type, result);
}

// Idle lanes read zeros instead of being masked: a masked gather would branch for each lane.
Value* Memory::gather(const Array& array, Value* positions, const Lanes& lanes, Value* guard) {
  Value* pointers = builder_.CreateSelect(active(lanes, guard),
                                          pointer(array, loops_.splat(positions, lanes.width)),
                                          loops_.splat(zeros(), lanes.width));
  return builder_.CreateMaskedGather(type_of(array, lanes.width), pointers, alignment(array));
}

void Memory::store(const Array& array, const Dim& unfixed, const Lanes& lanes, Value* value) {
  const Dim address = loops_.with_fixed_indices(unfixed);
  value = loops_.splat(value, lanes.width);
  if (array.is_per_lane) {
    const Lanes all{lanes.index, lanes.width, lanes.width};
    return store_run(array, pointer(array, loops_.emit(address * lanes.width)), all, value);
  }
  const auto stride = lanes.is_vector() ? constant_stride(address, lanes.index) : 1;
  if (stride == 1) return store_run(array, pointer(array, loops_.emit(address)), lanes, value);
  if (is_short(stride)) return pending_.push_back({&array, address, lanes, value});
  scatter({&array, address, lanes, value});
}

void Memory::flush() {
  std::vector<Pending> stores = std::exchange(pending_, {});
  std::ranges::sort(stores, {}, [](const Pending& store) { return store.address.constant_term(); });
  while (!stores.empty()) {
    const Pending first = stores.front();
    const auto stride = static_cast<int>(*constant_stride(first.address, first.lanes.index));
    std::vector<Pending> record;
    for (int field = 0; field < stride; ++field) {
      const auto found = std::ranges::find_if(stores, [&](const Pending& store) {
        return store.array == first.array && store.address == first.address + field;
      });
      if (found == stores.end()) break;
      record.push_back(*found);
      stores.erase(found);
    }
    if (std::ssize(record) < stride) {
      for (const Pending& store : record) scatter(store);
      continue;
    }
    Vectors fields;
    for (const Pending& store : record) fields.push_back(store.value);
    const Vectors pieces = interleave(builder_, fields);
    for (int piece = 0; piece < stride; ++piece) {
      Value* start =
          pointer(*first.array, loops_.emit(first.address + Dim(piece) * first.lanes.width));
      store_run(*first.array, start, piece_of_records(first.lanes, stride, piece, 0),
                pieces[piece]);
    }
  }
}

void Memory::store_run(const Array& array, Value* start, const Lanes& lanes, Value* value) {
  if (lanes.dynamic_count != nullptr || is_best_masked(array, lanes)) {
    builder_.CreateMaskedStore(value, start, alignment(array), loops_.mask(lanes));
  } else if (array.streams != nullptr && lanes.is_vector() && lanes.is_full()) {
    stream(array, start, value);
  } else if (lanes.count > 0) {
    builder_.CreateAlignedStore(take_lanes(builder_, value, 0, lanes.count), start,
                                alignment(array));
  }
}

// A non-temporal store spares reading the line that it overwrites, but must be aligned.
void Memory::stream(const Array& array, Value* start, Value* value) {
  const llvm::Align needed(
      std::min<std::uint64_t>(kCacheLine, width_of(value) * alignment(array).value()));
  Value* offset =
      builder_.CreateAnd(builder_.CreatePtrToInt(start, builder_.getInt64Ty()), needed.value() - 1);
  Value* can_stream = builder_.CreateIsNull(builder_.CreateOr(
      offset, builder_.CreateZExt(builder_.CreateNot(array.streams), builder_.getInt64Ty())));
  loops_.when(
      can_stream,
      [&] {
        builder_.CreateAlignedStore(value, start, needed)
            ->setMetadata(llvm::LLVMContext::MD_nontemporal,
                          llvm::MDNode::get(builder_.getContext(),
                                            llvm::ConstantAsMetadata::get(builder_.getInt32(1))));
      },
      [&] { builder_.CreateAlignedStore(value, start, alignment(array)); });
}

void Memory::prefetch(const Array& array, const Dim& address, const Lanes& lanes) {
  const auto per_line = static_cast<int>(kCacheLine / alignment(array).value());
  for (int first = 0; first < lanes.width; first += per_line) {
    Value* line = pointer(array, loops_.emit(address + first));
    // The arguments mean: for reading, keep in every cache level, data cache.
    builder_.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {builder_.getPtrTy()},
        {line, builder_.getInt32(0), builder_.getInt32(3), builder_.getInt32(1)});
  }
}

void Memory::scatter(const Pending& store) {
  const auto& [array, address, lanes, value] = store;
  Value* positions = loops_.splat(loops_.emit(address, lanes), lanes.width);
  Value* pointers =
      builder_.CreateSelect(loops_.mask(lanes), pointer(*array, positions),
                            loops_.splat(loops_.variable(array->element), lanes.width));
  builder_.CreateMaskedScatter(value, pointers, alignment(*array));
}

// The lanes that are in range in one vector-sized part of the records that `lanes` covers.
Lanes Memory::piece_of_records(const Lanes& lanes, int stride, int piece, int unused_at_end) {
  const int skipped = piece * lanes.width + unused_at_end;
  if (lanes.dynamic_count == nullptr) {
    return {lanes.index, lanes.width, std::clamp(lanes.count * stride - skipped, 0, lanes.width)};
  }
  Value* elements = builder_.CreateMul(lanes.dynamic_count, builder_.getInt64(stride));
  return {lanes.index, lanes.width, lanes.width,
          builder_.CreateSub(elements, builder_.getInt64(skipped))};
}

Value* Memory::active(const Lanes& lanes, Value* guard) {
  Value* mask = loops_.mask(lanes);
  return guard == nullptr ? mask : builder_.CreateAnd(loops_.splat(guard, lanes.width), mask);
}

// AVX2's masked moves read only the sign of each lane of the mask, so LLVM 19 may reduce a false
// lane to a constant such as 1. Its combineMaskedLoadConstantMask then takes any lane but 0 as
// true, and loads the whole register. A fence, which costs no instruction, keeps the lanes from
// being seen as constants. Stores and gathers have no such step, and other sets and sizes no such
// masks.
Value* Memory::mask_for_load(const Array& array, Value* mask) {
  const unsigned bits = array.element->getScalarSizeInBits();
  if (target_.masks != Target::Masks::sign_bits || bits < 32) return mask;
  llvm::Type* integers = mask->getType()->getWithNewBitWidth(bits);
  llvm::Type* floats =
      integers->getWithNewType(bits == 32 ? builder_.getFloatTy() : builder_.getDoubleTy());
  Value* signs = builder_.CreateBitCast(builder_.CreateSExt(mask, integers), floats);
  return builder_.CreateIsNeg(
      builder_.CreateBitCast(builder_.CreateArithmeticFence(signs, floats), integers));
}

Value* Memory::zeros() {
  if (zeros_ == nullptr) {
    llvm::Type* type = llvm::ArrayType::get(builder_.getInt64Ty(), kMaxVectorBytes / 8);
    zeros_ = new llvm::GlobalVariable(*builder_.GetInsertBlock()->getModule(), type, true,
                                      llvm::GlobalValue::PrivateLinkage,
                                      llvm::Constant::getNullValue(type), "zeros");
  }
  return zeros_;
}

void prefetch_to_second_level(llvm::IRBuilderBase& builder, llvm::Value* address) {
  // The arguments mean: for reading, middling locality, data cache.
  builder.CreateIntrinsic(llvm::Intrinsic::prefetch, {builder.getPtrTy()},
                          {address, builder.getInt32(0), builder.getInt32(2), builder.getInt32(1)});
}

}  // namespace canela::cpu
