#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace canela::fuzz {

/// The choices of a generator of programs.
class Dice {
 protected:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  int below(std::size_t count) { return static_cast<int>(random_() % count); }
  bool one_in(int count) { return below(count) == 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  std::mt19937_64 random_;
};

}  // namespace canela::fuzz
