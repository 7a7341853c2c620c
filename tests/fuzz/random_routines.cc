// Routines work on exact values, so that they must agree with the interpreter in every bit.
#include "ir/prim.gen.h"
#include "tests/fuzz/random_builder.h"

namespace canela::fuzz {

namespace prim = ir::prim;

// Gives each routine x as [before, along, after].
Term RandomBuilder::routine(Term x) {
  const bool is_real = ir::is_float(x.value.dtype());
  if (x.error != 0 || (is_real && (!x.is_whole || x.bound > 100))) return x;
  if (size_of(x.value.dtype()) < 4) x = cast(x, is_real ? f32 : i32);
  const Shape shape = x.value.shape();
  const std::size_t axis = below(shape.size());
  const std::span sizes(shape);
  x.value = prim::reshape(
      x.value, {product(sizes.first(axis)), shape[axis], product(sizes.subspan(axis + 1))});
  const auto steps = {&RandomBuilder::scatter, &RandomBuilder::scan,     &RandomBuilder::sort,
                      &RandomBuilder::search,  &RandomBuilder::compress, &RandomBuilder::suppress,
                      &RandomBuilder::recur,   &RandomBuilder::decode};
  x = (this->*pick(steps))(x);
  // Exact values are rare, so they are used again.
  return one_in(3) ? x : routine(x);
}

// The indices repeat, and some are out of range.
Term RandomBuilder::scatter(const Term& x) {
  const Value indices = index({x.value.size(1)}, x.value.size(1) + 2);
  const bool is_real = ir::is_float(x.value.dtype());
  const Value updates = prim::neg(x.value);
  return moved(
      prim::scatter(x.value, prim::sub(indices, filled(indices, 1)), updates,
                    is_real ? pick({"set", "max", "min"}) : pick({"set", "add", "mul", "max"})),
      x);
}

Term RandomBuilder::scan(const Term& x) {
  if (!ir::is_float(x.value.dtype())) return {prim::scan(x.value, pick({"add", "mul", "min"}))};
  if (one_in(2)) return moved(prim::scan(x.value, pick({"max", "min"})), x);
  return {prim::scan(x.value, "add"), x.bound * static_cast<double>(largest(x.value.size(1))), 0,
          true};
}

Term RandomBuilder::sort(const Term& x) {
  const Dim length = x.value.size(1) * x.value.size(2);
  const Dim count = pick<Dim>({length, min(length, 1), min(length, 5), floor_div(length, 2)});
  return {prim::sort(prim::reshape(x.value, {x.value.size(0), length}), count, one_in(2))};
}

Term RandomBuilder::search(const Term& x) {
  const Shape rows{x.value.size(0), x.value.size(1) * x.value.size(2)};
  const Value keys = prim::scan(prim::reshape(x.value, {rows[0], rows[1], 1}), "max");
  return {prim::search(prim::reshape(keys, rows), prim::reshape(x.value, rows), one_in(2))};
}

// Folds the positive elements at once, since later steps cannot know their number.
Term RandomBuilder::compress(const Term& x) {
  const Value flat = prim::reshape(x.value, {x.value.numel()});
  const Value mask = prim::lt(filled(flat, 0), flat);
  const Dim count = graph().shapes().observe(false, "a count");
  prim::observe(prim::reshape(prim::reduce_sum(prim::cast(mask, i64), {0}), {}), count.str());
  const Value positions = prim::nonzero(mask, count);
  const Value sum =
      prim::reduce_sum(prim::mul(positions, prim::cast(prim::gather(flat, {positions}), i64)), {0});
  return {prim::add(expand(sum, x.value.shape()), prim::cast(x.value, i64))};
}

// Small whole corners, so that boxes coincide, touch, and are empty or inverted.
Term RandomBuilder::suppress(const Term& x) {
  const Shape rows{x.value.size(0), x.value.size(1) * x.value.size(2)};
  const Value whole = prim::reshape(prim::cast(x.value, i64), {rows[0], rows[1], 1});
  const Shape shape{rows[0], rows[1], 4};
  const Value mixed = prim::add(prim::mul(expand(whole, shape), iota(shape, 2)), iota(shape, 1));
  const Value boxes = prim::cast(prim::rem(mixed, filled(mixed, 7)), pick({f32, f64}));
  const Value candidates = prim::reshape(prim::ne(whole, filled(whole, 0)), rows);
  return {prim::suppress(boxes, candidates, pick({"plain", "guarded", "pixels"}), pick({0.3, 0.75}),
                         pick({1.0, 0.9}), pick({3, 70}))};
}

// Each step gives relu(input - hidden), which stays whole and small. routine_cases.h has the other
// cells.
Term RandomBuilder::recur(const Term& x) {
  if (largest(x.value.size(2)) > 64) return x;
  const Dim batch = x.value.size(1);
  const Dim hidden = x.value.size(2);
  const Term real = ir::is_float(x.value.dtype()) ? x : cast(x, f32);
  const DType dtype = real.value.dtype();
  const Dim directions = pick({1, 2});
  const Shape square{directions, hidden, hidden};
  const Value zero = prim::scalar(graph(), 0.0, dtype);
  const Value inputs = prim::reshape(real.value, {x.value.size(0), batch, 1, hidden});
  return moved(
      prim::recur(expand(inputs, {x.value.size(0), batch, directions, hidden}),
                  prim::neg(prim::cast(prim::eq(iota(square, 1), iota(square, 2)), dtype)),
                  expand(zero, {directions, hidden}), expand(zero, {1, batch, directions, hidden}),
                  index({batch}, x.value.size(0) + 2), "RNN_RELU"),
      real);
}

// Small whole scores, so that many paths tie.
Term RandomBuilder::decode(const Term& x) {
  const Dim steps = x.value.size(1);
  const Dim tags = x.value.size(2);
  if (may_be_empty(steps * tags) || largest(tags) > 64 || largest(steps) > 10'000) return x;
  const Term real = ir::is_float(x.value.dtype()) ? x : cast(x, f32);
  const auto scores = [&](Value numbers) {
    return prim::cast(prim::rem(numbers, filled(numbers, 3)), real.value.dtype());
  };
  const Value ends = scores(iota({tags}, 0));
  const Value best =
      prim::viterbi(real.value, scores(prim::sub(iota({tags, tags}, 0), iota({tags, tags}, 1))),
                    ends, prim::neg(ends), index({x.value.size(0)}, steps + 1));
  return {best, 64 + ((real.bound + 4) * static_cast<double>(largest(steps))), 0, true};
}

}  // namespace canela::fuzz
