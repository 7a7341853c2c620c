#pragma once

#include <string_view>

namespace canela::cuda {

/// What follows the prelude in a source that has routines. None uses an atomic operation, so each
/// gives the same bits in every call. Blocks have 256 threads.
inline constexpr std::string_view kRoutineSource = R"cuda(
using Index = long long;
#define FOR_EACH(i, count) \
  for (Index i = Index(blockIdx.x) * 256 + threadIdx.x; i < (count); i += Index(gridDim.x) * 256)

INLINE float wrap(float x) { return x; }
INLINE double wrap(double x) { return x; }
struct set_mode { template <class T> INLINE T of(T, T y) { return y; } };
struct add_mode { template <class T> INLINE T of(T x, T y) { return T(wrap(x) + wrap(y)); } };
struct mul_mode { template <class T> INLINE T of(T x, T y) { return T(wrap(x) * wrap(y)); } };
struct max_mode { template <class T> INLINE T of(T x, T y) { return larger(x, y); } };
struct min_mode { template <class T> INLINE T of(T x, T y) { return smaller(x, y); } };

// NaN comes last.
template <class T>
INLINE bool precedes(T x, T y) { return x < y || (y != y && x == x); }

// The first position in [low, high) that is not before what is sought.
template <class IsBefore>
INLINE Index bisect(Index low, Index high, IsBefore is_before) {
  while (low < high) {
    const Index middle = (low + high) / 2;
    if (is_before(middle)) low = middle + 1; else high = middle;
  }
  return low;
}

template <bool Right, class T>
INLINE void search(const T* keys, const T* values, Index* out, Index total, Index length, Index count) {
  FOR_EACH(i, total) {
    const T* row = keys + i / count * length;
    const T value = values[i];
    out[i] = bisect(0, length, [&](Index j) {
      return Right ? !precedes(value, row[j]) : precedes(row[j], value);
    });
  }
}

// Merges sorted runs of positions, `span / run` at a time. Each finds its own place by searching
// the other runs. The first `count` places of a row are kept.
template <bool Descending, class T>
INLINE void merge(const T* keys, const Index* from, Index* to, Index total, Index length, Index run,
                  Index span, Index count) {
  FOR_EACH(i, total) {
    const Index row = i / length;
    const Index at = i % length;
    const auto position = [&](Index j) { return run == 1 ? j : from[row * length + j]; };
    const Index own = position(at);
    const T key = keys[row * length + own];
    const Index first = at / span * span;
    Index place = first + at % run;
    for (Index start = first; start < smaller(first + span, length); start += run) {
      if (start == at / run * run) continue;
      place += bisect(start, smaller(start + run, length), [&](Index j) {
        const T other = keys[row * length + position(j)];
        if (precedes(other, key)) return !Descending;
        return precedes(key, other) ? Descending : start < at;
      }) - start;
    }
    if (place < count) to[row * count + place] = own;
  }
}

template <class T>
INLINE void copy(const T* from, T* to, Index total) {
  FOR_EACH(i, total) to[i] = from[i];
}

// `order` sorts the indices. The first update of a row applies them all.
template <class Mode, class T>
INLINE void scatter(const Index* indices, const Index* order, const T* updates, T* out, Index total,
                    Index rows, Index width, Index count) {
  FOR_EACH(i, total) {
    const Index batch = i / width / count;
    Index k = i / width % count;
    const Index row = indices[order[k]];
    if (row < 0 || row >= rows || (k > 0 && indices[order[k - 1]] == row)) continue;
    T* target = out + (batch * rows + row) * width + i % width;
    T value = *target;
    for (; k < count && indices[order[k]] == row; ++k) {
      value = Mode::of(value, updates[(batch * count + order[k]) * width + i % width]);
    }
    *target = value;
  }
}

// A thread for each column.
template <class Mode, class Total, class T>
INLINE void scan_columns(Total identity, const T* x, T* out, Index columns, Index length, Index width) {
  FOR_EACH(column, columns) {
    Total total = identity;
    for (Index j = 0, at = column / width * length * width + column % width; j < length; ++j, at += width) {
      out[at] = T(total = Mode::of(total, Total(x[at])));
    }
  }
}

// Each thread of the block gets the fold of `carry` and the values up to its own. `carry` takes in all.
template <class Mode, class Total>
INLINE Total scan_block(Total value, Total& carry) {
  const int lane = threadIdx.x % 32;
  for (int distance = 1; distance < 32; distance *= 2) {
    const Total before = __shfl_sync(0xffffffff, value, (lane - distance) & 31);
    if (lane >= distance) value = Mode::of(before, value);
  }
  Total* warps = shared_partials<Total, 8>();
  if (lane == 31) warps[threadIdx.x / 32] = value;
  __syncthreads();
  for (unsigned warp = 0; warp < 8; ++warp) {
    if (warp == threadIdx.x / 32) value = Mode::of(carry, value);
    carry = Mode::of(carry, warps[warp]);
  }
  __syncthreads();
  return value;
}

// A block for each of the at most 256 chunks of a line. A first launch leaves their totals, and a
// second calls `emit` with each running total.
template <bool IsFirst, class Mode, class Total, class Load, class Emit>
INLINE void scan_chunks(Total identity, Total* totals, Index blocks, Index chunks, Index length,
                        Load load, Emit emit) {
  const Index size = (length + chunks - 1) / chunks;
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Index line = block / chunks;
    const Index chunk = block % chunks;
    const Index end = smaller((chunk + 1) * size, length);
    Total carry = identity;
    if (!IsFirst && chunk > 0) {
      scan_block<Mode>(threadIdx.x < chunk ? totals[line * chunks + threadIdx.x] : identity, carry);
    }
    for (Index start = chunk * size; start < end; start += 256) {
      const Index j = start + threadIdx.x;
      const Total total = scan_block<Mode>(j < end ? Total(load(line, j)) : identity, carry);
      if (!IsFirst && j < end) emit(line, j, total);
    }
    if (IsFirst && threadIdx.x == 0) totals[block] = carry;
  }
}

template <bool IsFirst, class Mode, class Total, class T>
INLINE void scan_lines(Total identity, const T* x, Total* totals, T* out, Index blocks, Index chunks,
                       Index length, Index width) {
  const auto at = [&](Index line, Index j) { return (line / width * length + j) * width + line % width; };
  scan_chunks<IsFirst, Mode>(
      identity, totals, blocks, chunks, length, [&](Index line, Index j) { return x[at(line, j)]; },
      [&](Index line, Index j, Total total) { out[at(line, j)] = T(total); });
}

template <bool IsFirst>
INLINE void nonzero(const unsigned char* mask, Index* totals, Index* out, Index chunks, Index length,
                    Index count) {
  if (IsFirst) FOR_EACH(i, count) out[i] = 0;
  scan_chunks<IsFirst, add_mode>(
      Index(0), totals, chunks, chunks, length, [&](Index, Index j) { return mask[j] != 0; },
      [&](Index, Index j, Index total) {
        if (mask[j] != 0 && total <= count) out[total - 1] = j;
      });
}
)cuda";

}  // namespace canela::cuda
