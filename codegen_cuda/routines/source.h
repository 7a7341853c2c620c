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
INLINE void copy(const T* from, T* to, Index total, Index step) {
  FOR_EACH(i, total) to[i] = from[i * step];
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

// As in ir/box_overlap.h.
template <bool IsPlain, int Extra, class T>
INLINE T box_overlap(const T* box, const T* kept) {
  const auto area = [](const T* b) {
    return !IsPlain && (b[2] < b[0] || b[3] < b[1]) ? T(0) : (b[2] - b[0] + Extra) * (b[3] - b[1] + Extra);
  };
  const auto shared_side = [&](int i) {
    const T side = (kept[i + 2] < box[i + 2] ? kept[i + 2] : box[i + 2]) - (box[i] < kept[i] ? kept[i] : box[i]) + Extra;
    return !IsPlain || side > 0 ? side : T(0);
  };
  if (!IsPlain && (kept[0] > box[2] || kept[2] < box[0] || kept[1] > box[3] || kept[3] < box[1])) return 0;
  const T shared = shared_side(0) * shared_side(1);
  return shared / (area(box) + area(kept) - shared);
}

// A block for each row. Each kept box raises the largest overlaps of those after it.
template <bool IsPlain, int Extra, class T>
INLINE void suppress(float first_threshold, float decay, const T* boxes, const unsigned char* candidates,
                     T* overlaps, unsigned char* out, Index rows, Index length, Index limit) {
  for (Index row = blockIdx.x; row < rows; row += gridDim.x) {
    const Index end = (row + 1) * length;
    for (Index j = row * length + threadIdx.x; j < end; j += 256) out[j] = 0;
    __syncthreads();
    T threshold = first_threshold;
    for (Index i = row * length, count = 0; i < end && count < limit; ++i) {
      if (candidates[i] == 0) continue;
      if (count > 0 && (IsPlain ? overlaps[i] > threshold : !(overlaps[i] <= threshold))) continue;
      if (threadIdx.x == 0) out[i] = 1;
      for (Index j = i + 1 + threadIdx.x; j < end; j += 256) {
        const T overlap = box_overlap<IsPlain, Extra>(boxes + 4 * j, boxes + 4 * i);
        const T worst = count == 0 ? overlap : overlaps[j];
        overlaps[j] = overlap > worst || (IsPlain ? worst != worst : overlap != overlap) ? overlap : worst;
      }
      __syncthreads();
      ++count;
      if (threshold > 0.5) threshold *= decay;
    }
  }
}

INLINE float logistic(float x) { return 1 / (1 + expf(-x)); }
INLINE double logistic(double x) { return 1 / (1 + exp(-x)); }
INLINE float squashed(float x) { return tanhf(x); }
INLINE double squashed(double x) { return tanh(x); }

// A block takes one sequence through all its steps in one direction. A warp sums each gate.
template <int Gates, bool IsRelu, class T>
INLINE void recur(const T* inputs, const T* weights, const T* bias, const T* state, const Index* lengths,
                  T* out, T* shares, Index steps, Index lines, Index directions, Index h) {
  for (Index line = blockIdx.x; line < lines; line += gridDim.x) {
    const Index direction = line % directions;
    T* hidden = out + (steps * lines + line) * h;
    T* y = shares + line * Gates * h;
    for (Index j = threadIdx.x; j < h; j += 256) {
      hidden[j] = state[line * h + j];
      if (Gates == 4) hidden[lines * h + j] = state[(lines + line) * h + j];
    }
    for (Index step = 0; step < steps; ++step) {
      const Index at = (direction == 0 ? step : steps - 1 - step) * lines + line;
      if (at / lines >= lengths[line / directions]) {
        for (Index j = threadIdx.x; j < h; j += 256) out[at * h + j] = 0;
        continue;
      }
      __syncthreads();
      for (Index j = threadIdx.x / 32; j < Gates * h; j += 8) {
        const Index gate = direction * Gates * h + j;
        T sum = 0;
        for (Index k = threadIdx.x % 32; k < h; k += 32) sum += weights[gate * h + k] * hidden[k];
        for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(0xffffffff, sum, distance);
        if (threadIdx.x % 32 == 0) y[j] = sum + bias[gate];
      }
      __syncthreads();
      const T* x = inputs + at * Gates * h;
      for (Index j = threadIdx.x; j < h; j += 256) {
        const auto sum = [&](int gate) { return x[gate * h + j] + y[gate * h + j]; };
        if (Gates == 4) {
          T& memory = hidden[lines * h + j];
          memory = logistic(sum(1)) * memory + logistic(sum(0)) * squashed(sum(2));
          hidden[j] = logistic(sum(3)) * squashed(memory);
        } else if (Gates == 3) {
          const T update = logistic(sum(1));
          hidden[j] = (1 - update) * squashed(x[2 * h + j] + logistic(sum(0)) * y[2 * h + j]) + update * hidden[j];
        } else {
          hidden[j] = IsRelu ? larger(sum(0), T(0)) : squashed(sum(0));
        }
        out[at * h + j] = hidden[j];
      }
    }
  }
}

// A block takes one sequence back through its steps, and a thread keeps to its hidden elements.
// An LSTM's memory is first computed again, into the place of each step's last slope.
template <int Gates, bool IsRelu, class T>
INLINE void recur_back(const T* inputs, const T* shares, const T* previous, const T* weights, const T* state,
                       const Index* lengths, const T* cotangent, T* out, Index steps, Index lines,
                       Index directions, Index h) {
  const Index width = (Gates > 1 ? 4 : 1) * h;
  for (Index line = blockIdx.x; line < lines; line += gridDim.x) {
    const Index direction = line % directions;
    const Index length = smaller(larger(lengths[line / directions], Index(0)), steps);
    const auto row_of = [&](Index step) { return (direction == 0 ? step : length - 1 - step) * lines + line; };
    T* carried = out + (steps * lines + line) * width;
    for (Index j = threadIdx.x; j < h; j += 256) {
      for (Index t = length; t <= steps; ++t) {
        for (Index k = j; k < width; k += h) out[(t * lines + line) * width + k] = 0;
      }
      carried[j] = cotangent[(steps * lines + line) * h + j];
      if (Gates != 4) continue;
      carried[h + j] = cotangent[((steps + 1) * lines + line) * h + j];
      T memory = state[(lines + line) * h + j];
      for (Index step = 0; step < length; ++step) {
        const Index first = row_of(step) * width + j;
        const auto sum = [&](int gate) { return inputs[first + gate * h] + shares[first + gate * h]; };
        out[first + 3 * h] = memory;
        memory = logistic(sum(1)) * memory + logistic(sum(0)) * squashed(sum(2));
      }
    }
    for (Index step = length; step-- > 0;) {
      const Index at = row_of(step);
      const T* x = inputs + at * Gates * h;
      const T* y = shares + at * Gates * h;
      T* slopes = out + at * width;
      for (Index j = threadIdx.x; j < h; j += 256) {
        const auto sum = [&](int gate) { return x[gate * h + j] + y[gate * h + j]; };
        const T g = carried[j] + cotangent[at * h + j];
        carried[j] = 0;
        if (Gates == 4) {
          const T input = logistic(sum(0)), forget = logistic(sum(1)), output = logistic(sum(3));
          const T candidate = squashed(sum(2)), memory = slopes[3 * h + j];
          const T shown = squashed(forget * memory + input * candidate);
          const T of_memory = carried[h + j] + g * output * (1 - shown * shown);
          slopes[j] = of_memory * candidate * input * (1 - input);
          slopes[h + j] = of_memory * memory * forget * (1 - forget);
          slopes[2 * h + j] = of_memory * input * (1 - candidate * candidate);
          slopes[3 * h + j] = g * shown * output * (1 - output);
          carried[h + j] = of_memory * forget;
        } else if (Gates == 3) {
          const T reset = logistic(sum(0)), update = logistic(sum(1));
          const T candidate = squashed(x[2 * h + j] + reset * y[2 * h + j]);
          const T of_sum = g * (1 - update) * (1 - candidate * candidate);
          slopes[j] = of_sum * y[2 * h + j] * reset * (1 - reset);
          slopes[h + j] = g * (previous[at * h + j] - candidate) * update * (1 - update);
          slopes[2 * h + j] = of_sum;
          slopes[3 * h + j] = of_sum * reset;
          carried[j] = g * update;
        } else {
          slopes[j] = IsRelu ? (sum(0) > 0 ? g : 0) : g * (1 - squashed(sum(0)) * squashed(sum(0)));
        }
      }
      __syncthreads();
      for (Index j = threadIdx.x; j < h; j += 256) {
        T passed = 0;
        for (Index k = 0; k < Gates * h; ++k) {
          passed += slopes[Gates == 3 && k >= 2 * h ? k + h : k] * weights[(direction * Gates * h + k) * h + j];
        }
        carried[j] += passed;
      }
    }
  }
}

// A block for each sequence, and a thread for each state.
template <class T, class Flag>
INLINE void lattice(T none, const T* scores, const Flag* skips, T* out, Index batch, Index steps, Index states) {
  for (Index b = blockIdx.x; b < batch; b += gridDim.x) {
    for (Index t = 0; t < steps; ++t) {
      for (Index s = threadIdx.x; s < states; s += 256) {
        const Index at = (b * steps + t) * states + s;
        const T stay = t > 0 ? out[at - states] : T(0);
        const T move = t > 0 && s > 0 ? out[at - states - 1] : none;
        const T skip = t > 0 && s > 1 && skips[b * states + s] ? out[at - states - 2] : none;
        const double most = larger(stay, larger(move, skip));
        const double total = most == none ? most : most + log(exp(stay - most) + exp(move - most) + exp(skip - most));
        out[at] = T(total) + scores[at];
      }
      __syncthreads();
    }
  }
}

// A block for each sequence, and a thread for each tag. One thread then follows the best path back.
template <class T>
INLINE void viterbi(T lowest, const T* emissions, const T* transitions, const T* start, const T* stop,
                    const Index* lengths, T* out, T* scores, int* previous, Index batch, Index steps, Index tags) {
  for (Index b = blockIdx.x; b < batch; b += gridDim.x) {
    const Index length = smaller(larger(lengths[b], Index(0)), steps);
    const Index rows = larger(length, Index(1));
    for (Index t = 0; t < rows; ++t) {
      const Index row = (b * steps + t) * tags;
      for (Index to = threadIdx.x; to < tags; to += 256) {
        T best = t == 0 ? start[to] : lowest;
        int best_from = 0;
        for (Index from = 0; t > 0 && from < tags; ++from) {
          const T score = scores[row - tags + from] + transitions[from * tags + to];
          if (score > best) best = score, best_from = int(from);
        }
        best += emissions[row + to];
        scores[row + to] = t == length - 1 ? best + stop[to] : best;
        previous[row + to] = best_from;
      }
      __syncthreads();
    }
    T* result = out + b * (steps + 1);
    for (Index t = length + threadIdx.x; t < steps; t += 256) result[t] = 0;
    if (threadIdx.x != 0) continue;
    const T* last = scores + (b * steps + rows - 1) * tags;
    T best = lowest;
    Index tag = 0;
    for (Index j = 0; j < tags; ++j) {
      if (last[j] > best) best = last[j], tag = j;
    }
    result[steps] = best;
    for (Index t = length - 1; t >= 0; --t) {
      result[t] = T(tag);
      tag = previous[(b * steps + t) * tags + tag];
    }
  }
}
)cuda";

}  // namespace canela::cuda
