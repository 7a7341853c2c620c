// Sorting and searching, on keys that are mapped to unsigned integers in the same order.
#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <span>

#include "codegen_llvm/routines/routines.h"

namespace canela::cpu::routines {
namespace {

// Below this, the histograms of a radix sort cost more than comparisons do.
constexpr int64_t kShortestRadixSort = 96;
// Elements that are tested at once against the worst of those chosen so far.
constexpr int64_t kSelectionBlock = 16;
// Up to this many chosen elements are cheaper to keep in order than to select among.
constexpr int64_t kMostInserted = 32;

template <class T>
using Ordinal = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

template <class T>
Ordinal<T> ordinal(T x) {
  constexpr int kTop = 8 * sizeof(T) - 1;
  constexpr Ordinal<T> kSign = Ordinal<T>{1} << kTop;
  if constexpr (std::is_integral_v<T>) return x ^ kSign;
  // Adding zero turns -0.0 into 0.0.
  const auto bits = std::bit_cast<Ordinal<T>>(x + T{0});
  return std::isnan(x) ? ~Ordinal<T>{0} : bits ^ (kSign | (0 - (bits >> kTop)));
}

template <class Word>
struct Entry {
  Word key;
  Word position;

  bool operator<(const Entry& other) const {
    using Both = std::conditional_t<sizeof(Word) == 4, std::uint64_t, unsigned __int128>;
    return (Both{key} << (8 * sizeof(Word)) | position) <
           (Both{other.key} << (8 * sizeof(Word)) | other.position);
  }
};

// A stable LSD radix sort, by bytes. Returns whichever of the two arrays holds the result.
template <class Word>
Entry<Word>* radix_sort(Entry<Word>* from, Entry<Word>* to, int64_t length) {
  std::array<std::array<Word, 256>, sizeof(Word)> counts{};
  for (const auto& entry : std::span(from, length)) {
    for (std::size_t digit = 0; digit < sizeof(Word); ++digit)
      ++counts[digit][entry.key >> (8 * digit) & 255];
  }
  for (std::size_t digit = 0; digit < sizeof(Word); ++digit) {
    auto& places = counts[digit];
    if (std::cmp_equal(places[from->key >> (8 * digit) & 255], length)) continue;
    Word total = 0;
    for (Word& place : places) total += std::exchange(place, total);
    for (const auto& entry : std::span(from, length))
      to[places[entry.key >> (8 * digit) & 255]++] = entry;
    std::swap(from, to);
  }
  return from;
}

// Finds each key's place by counting those before it, which takes no branch and fills vectors.
template <class Word>
void sort_by_counting(Entry<Word>* entries, int64_t length, auto key_at) {
  constexpr int64_t kLanes = 8;
  using Signed = std::make_signed_t<Word>;
  constexpr Signed kLowest = std::numeric_limits<Signed>::min();
  const int64_t padded = (length + kLanes - 1) / kLanes * kLanes;
  std::array<Signed, kShortestRadixSort> keys;
  std::array<std::uint8_t, kShortestRadixSort> equals_placed{};
  for (int64_t i = 0; i < length; ++i) keys[i] = key_at(i) ^ kLowest;
  std::fill(keys.begin() + length, keys.begin() + padded, std::numeric_limits<Signed>::max());
  for (int64_t i = 0; i < length; ++i) {
    Signed smaller = 0;
#pragma clang loop unroll(disable)
    for (int64_t j = 0; j < padded; ++j) smaller += keys[j] < keys[i];
    entries[smaller + equals_placed[smaller]++].position = i;
  }
}

template <class Word>
bool can_skip_block(int64_t start, int64_t length, Word worst, auto key_at) {
  if (start + kSelectionBlock > length) return false;
  int better = 0;
#pragma clang loop unroll(disable)
  for (int64_t i = 0; i < kSelectionBlock; ++i) better += key_at(start + i) < worst;
  return better == 0;
}

// Leaves the `count` smallest keys at the start of `entries`, in order.
template <class Word>
void insert_first(Entry<Word>* entries, int64_t length, int64_t count, auto key_at) {
  const auto insert = [&](int64_t place, Entry<Word> entry) {
    for (; place > 0 && entry.key < entries[place - 1].key; --place) {
      entries[place] = entries[place - 1];
    }
    entries[place] = entry;
  };
  for (int64_t i = 0; i < count; ++i) insert(i, {key_at(i), Word(i)});
  for (int64_t next = count; next < length; next += kSelectionBlock) {
    if (can_skip_block(next, length, entries[count - 1].key, key_at)) continue;
    for (int64_t i = next; i < std::min(next + kSelectionBlock, length); ++i) {
      if (key_at(i) < entries[count - 1].key) insert(count - 1, {key_at(i), Word(i)});
    }
  }
}

// Leaves the `count` smallest keys at the start of `entries`, in no order.
template <class Word>
void select_first(Entry<Word>* entries, int64_t length, int64_t count, auto key_at) {
  int64_t size = 0;
  int64_t next = 0;
  for (; next < count; ++next) entries[size++] = {key_at(next), Word(next)};
  while (next < length) {
    std::nth_element(entries, entries + count - 1, entries + size);
    size = count;
    // A later position loses a tie.
    const Word worst = entries[count - 1].key;
    for (; next < length && size < 2 * count + kSelectionBlock; next += kSelectionBlock) {
      if (can_skip_block(next, length, worst, key_at)) continue;
      for (int64_t i = next; i < std::min(next + kSelectionBlock, length); ++i) {
        entries[size] = {key_at(i), Word(i)};
        size += entries[size].key < worst;
      }
    }
  }
  std::nth_element(entries, entries + count - 1, entries + size);
}

template <class T, class Word>
void sort_row_in(const Arguments& arguments, int64_t row) {
  const int64_t length = arguments.parameters[0];
  const int64_t count = arguments.parameters[1];
  const Ordinal<T> reversal = arguments.parameters[2] != 0 ? ~Ordinal<T>{0} : 0;
  const T* keys = arguments.buffer<T>(0) + row * length;
  const auto key_at = [=](int64_t i) -> Word { return ordinal(keys[i]) ^ reversal; };
  auto* entries = reinterpret_cast<Entry<Word>*>(arguments.scratch);

  if (8 * count <= length && count <= kMostInserted) {
    insert_first(entries, length, count, key_at);
  } else if (8 * count <= length) {
    select_first(entries, length, count, key_at);
    std::sort(entries, entries + count);
  } else if (length < kShortestRadixSort) {
    sort_by_counting(entries, length, key_at);
  } else {
    for (int64_t i = 0; i < length; ++i) entries[i] = {key_at(i), Word(i)};
    entries = radix_sort(entries, entries + length, length);
  }
  int64_t* result = arguments.buffer<int64_t>(1) + row * count;
  for (int64_t i = 0; i < count; ++i) result[i] = entries[i].position;
}

template <class T>
void sort_row(const Arguments& arguments, int64_t row) {
  if (std::in_range<Ordinal<T>>(arguments.parameters[0]))
    return sort_row_in<T, Ordinal<T>>(arguments, row);
  sort_row_in<T, std::uint64_t>(arguments, row);
}

template <class T>
void search_value(const Arguments& arguments, int64_t item) {
  const int64_t length = arguments.parameters[0];
  const T* keys = arguments.buffer<T>(0) + item / arguments.parameters[1] * length;
  const bool right = arguments.parameters[2] != 0;
  const Ordinal<T> value = ordinal(arguments.buffer<T>(1)[item]);
  int64_t low = 0;
  for (int64_t high = length; low < high;) {
    const int64_t middle = (low + high) / 2;
    const Ordinal<T> key = ordinal(keys[middle]);
    const bool is_before = (key < value) | (right & (key == value));
    low = is_before ? middle + 1 : low;
    high = is_before ? high : middle;
  }
  arguments.buffer<int64_t>(2)[item] = low;
}

}  // namespace

runtime::Launch sort(ir::prim::SortOp op) {
  const ir::Value keys = op.keys();
  const Dim length = keys.size(1);
  runtime::Launch launch;
  launch.function = for_dtype(keys.dtype(), []<class T>(T) { return for_each_item<sort_row<T>>; });
  launch.parameters = {length, op.count(), op.descending() ? 1 : 0};
  launch.items = keys.size(0) * min(op.count(), 1);
  launch.work = kNanosecond * keys.size(0) * (length + 16 * op.count());
  // Only a count of over an eighth takes two arrays of all the entries.
  launch.scratch_bytes = 2 * int64_t{sizeof(Entry<std::uint64_t>)} *
                         (min(length, 8 * op.count()) + 2 * kSelectionBlock);
  return launch;
}

runtime::Launch search(ir::prim::SearchOp op) {
  runtime::Launch launch;
  launch.function =
      for_dtype(op.keys().dtype(), []<class T>(T) { return for_each_item<search_value<T>>; });
  launch.parameters = {op.keys().size(1), op.values().size(1), op.right() ? 1 : 0};
  launch.items = op.values().numel();
  launch.work = 16 * kNanosecond * launch.items;
  return launch;
}

}  // namespace canela::cpu::routines
