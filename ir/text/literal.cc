#include "ir/text/literal.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

#include "ir/interpreter/scalar_eval.h"

namespace canela::ir {
namespace {

using Kind = Token::Kind;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::byte* address(const Tensor& tensor, std::int64_t position) {
  return tensor.data<std::byte>() + (position * size_of(tensor.dtype()));
}

std::uint64_t bits_at(const Tensor& tensor, std::int64_t position) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, address(tensor, position), size_of(tensor.dtype()));
  return bits;
}

std::string spell_element(const Tensor& tensor, std::int64_t position) {
  const Scalar value = load(tensor, position);
  if (tensor.dtype() == boolean) return as_double(value) != 0 ? "true" : "false";
  if (!is_float(tensor.dtype())) return std::to_string(std::get<std::int64_t>(value));
  const double real = std::get<double>(value);
  if (std::isnan(real)) {
    const Tensor usual = make_literal(tensor.dtype(), {});
    store(usual, 0, kNan);
    const std::uint64_t bits = bits_at(tensor, position);
    return bits == bits_at(usual, 0) ? "nan" : fmt::format("nan({:#x})", bits);
  }
  std::string text =
      tensor.dtype() == f64 ? fmt::to_string(real) : fmt::to_string(static_cast<float>(real));
  // A scalar attribute tells a float from an integer by its spelling.
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

struct Speller {
  std::string operator()(std::monostate /*absent*/) const { return "none"; }
  std::string operator()(bool value) const { return fmt::to_string(value); }
  std::string operator()(std::int64_t value) const { return std::to_string(value); }
  std::string operator()(double value) const { return spell_element(Tensor(&value, f64, {}), 0); }
  std::string operator()(const std::string& value) const { return quote(value); }
  std::string operator()(DType value) const { return std::string(name_of(value)); }
  std::string operator()(Scalar value) const { return std::visit(*this, value); }
  std::string operator()(const Dim& value) const { return value.str(); }

  template <class T>
  std::string operator()(const std::vector<T>& values) const {
    std::string text;
    for (const T& value : values) text += (text.empty() ? "" : ", ") + (*this)(value);
    return "[" + text + "]";
  }

  std::string operator()(const Tensor& tensor) const {
    std::string text = type_of(tensor).str() + "{";
    for (std::int64_t i = 0; i < tensor.numel(); ++i) {
      text += (i == 0 ? "" : ", ") + spell_element(tensor, i);
    }
    return text + "}";
  }
};

Dim bounded(Dim dim) {
  if (dim.complexity() > LiteralParser::kMaxDimComplexity) {
    fail("a size expression exceeds the limit of {} factors", LiteralParser::kMaxDimComplexity);
  }
  return dim;
}

}  // namespace

std::string to_text(const Attribute& attribute) { return std::visit(Speller{}, attribute); }

// The sign is parsed with the digits, since the magnitude of the lowest integer does not fit.
template <class T>
T LiteralParser::number(bool negative, std::string_view what) {
  const std::string text = (negative ? "-" : "") + std::string(lexer_.peek().text);
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::result_out_of_range) {
    lexer_.reject(fmt::format("{} that fits {} bits", what, 8 * sizeof(T)));
  }
  if (error != std::errc() || end != text.data() + text.size()) lexer_.reject(what);
  lexer_.take();
  return value;
}

template <class T>
T LiteralParser::real() {
  return number<T>(lexer_.accept("-"), "a number");
}

template <class Read>
auto LiteralParser::list(Read read) {
  std::vector<decltype(read())> items;
  lexer_.expect("[");
  lexer_.list_until("]", [&] { items.push_back(read()); });
  return items;
}

Attribute LiteralParser::attribute(AttributeType type) {
  const auto read_double = [&] {
    double value = 0;
    element(Tensor(&value, f64, {}), 0);
    return value;
  };
  switch (type) {
    case AttributeType::kBool:
      return truth();
    case AttributeType::kInt:
      return integer();
    case AttributeType::kFloat:
      return read_double();
    case AttributeType::kString:
      return lexer_.take_string();
    case AttributeType::kDType:
      return dtype();
    case AttributeType::kScalar:
      return scalar();
    case AttributeType::kInts:
      return list([&] { return integer(); });
    case AttributeType::kFloats:
      return list(read_double);
    case AttributeType::kScalars:
      return list([&] { return scalar(); });
    case AttributeType::kDim:
      return dim();
    case AttributeType::kDims:
      return list([&] { return dim(); });
    case AttributeType::kData:
      break;
  }
  return data();
}

std::int64_t LiteralParser::integer() {
  return number<std::int64_t>(lexer_.accept("-"), "an integer");
}

bool LiteralParser::truth() {
  if (!lexer_.at("true") && !lexer_.at("false")) lexer_.reject("true or false");
  return lexer_.take().text == "true";
}

Scalar LiteralParser::scalar() {
  if (lexer_.at("true") || lexer_.at("false")) return std::int64_t{truth()};
  const Token magnitude = lexer_.at("-") ? lexer_.peek_second() : lexer_.peek();
  const bool all_digits = magnitude.text.find_first_not_of("0123456789") == std::string_view::npos;
  if (magnitude.kind == Kind::number && all_digits) return integer();
  return std::get<double>(attribute(AttributeType::kFloat));
}

DType LiteralParser::dtype() {
  const auto dtype = dtype_named(lexer_.peek().text);
  if (!dtype) lexer_.reject("a dtype such as float32");
  lexer_.take();
  return *dtype;
}

Tensor LiteralParser::data() {
  if (!stored_.empty() && lexer_.accept("stored")) {
    const std::int64_t position = integer();
    if (position < 0 || position >= std::ssize(stored_)) fail("there is no weight {}", position);
    return stored_[position];
  }
  const DType element_type = dtype();
  const Ints sizes = list([&] { return integer(); });
  // Count the elements first, so that a false shape cannot cause a huge allocation.
  const std::int64_t count = Tensor(nullptr, element_type, sizes).numel();
  if (sizes.size() > kMaxRank)
    fail("expected a rank of at most {}, got {}", kMaxRank, sizes.size());
  if (std::cmp_greater(count, lexer_.bytes_left())) {
    fail("expected {} elements, got a text too short to hold them", count);
  }
  Tensor tensor = make_literal(element_type, sizes);
  std::int64_t position = 0;
  lexer_.expect("{");
  lexer_.list_until("}", [&] {
    if (position == count) lexer_.reject(fmt::format("'}}' after {} elements", count));
    element(tensor, position++);
  });
  if (position != count) fail("expected {} elements, got {}", count, position);
  return tensor;
}

void LiteralParser::element(const Tensor& tensor, std::int64_t position) {
  const DType dtype = tensor.dtype();
  if (dtype == boolean) return store(tensor, position, std::int64_t{truth()});
  if (is_integer(dtype)) {
    const std::int64_t value = integer();
    if (convert(value, dtype) != Scalar(value)) {
      fail("expected a value of {}, got {}", name_of(dtype), value);
    }
    return store(tensor, position, value);
  }
  if (!lexer_.at("nan") || lexer_.peek_second().text != "(") {
    return store(tensor, position, dtype == f64 ? real<double>() : real<float>());
  }
  lexer_.expect("nan");
  lexer_.expect("(");
  const std::string_view digits = lexer_.peek().text;
  std::uint64_t bits = 0;
  const bool is_hexadecimal =
      digits.starts_with("0x") &&
      std::from_chars(digits.begin() + 2, digits.end(), bits, 16).ptr == digits.end();
  std::memcpy(address(tensor, position), &bits, size_of(dtype));
  if (!is_hexadecimal || bits_at(tensor, position) != bits ||
      !std::isnan(as_double(load(tensor, position)))) {
    lexer_.reject(fmt::format("the bits of a {} NaN in hexadecimal", name_of(dtype)));
  }
  lexer_.take();
  lexer_.expect(")");
}

Type LiteralParser::type() {
  Type type{dtype(), list([&] { return dim(); })};
  if (type.shape.size() > kMaxRank) {
    fail("expected a rank of at most {}, got {}", kMaxRank, type.shape.size());
  }
  return type;
}

Type LiteralParser::input_type() {
  return {dtype(), list([&]() -> Dim {
            if (!lexer_.at(Kind::word)) return number<std::int64_t>(false, "a size or its name");
            return symbols_.contains(lexer_.peek().text) ? symbols_.at(lexer_.take().text)
                                                         : new_symbol(false);
          })};
}

Dim LiteralParser::new_symbol(bool is_signed) {
  const std::string_view name = lexer_.peek().text;
  if (!is_identifier(name) || symbols_.contains(name)) lexer_.reject("a new name for a size");
  lexer_.take();
  return symbols_[name] = (is_signed ? Dim::signed_symbol : Dim::symbol)(std::string(name));
}

Dim LiteralParser::dim() {
  Dim sum = term(lexer_.accept("-"));
  while (lexer_.at("+") || lexer_.at("-")) sum = bounded(sum + term(lexer_.take().text == "-"));
  return sum;
}

Dim LiteralParser::term(bool negative) {
  Dim product = lexer_.at(Kind::number) ? Dim(number<std::int64_t>(negative, "an integer"))
                                        : factor() * (negative ? -1 : 1);
  while (lexer_.accept("*")) product = bounded(product * factor());
  return product;
}

Dim LiteralParser::factor() {
  if (lexer_.at(Kind::number)) return integer();
  if (lexer_.accept("(")) {
    Dim inner = dim();
    lexer_.expect(")");
    return inner;
  }
  const std::string_view name = lexer_.peek().text;
  if (lexer_.at(Kind::word) && lexer_.peek_second().text == "(") return bounded(call(name));
  if (!symbols_.contains(name)) lexer_.reject("an integer or the name of a known size");
  return symbols_.at(lexer_.take().text);
}

Dim LiteralParser::call(std::string_view function) {
  const bool divides = function == "floordiv" || function == "mod";
  if (!divides && function != "min" && function != "max") {
    lexer_.reject("floordiv, mod, min or max");
  }
  lexer_.take();
  lexer_.expect("(");
  const Dim a = dim();
  lexer_.expect(",");
  const Dim b = dim();
  if (divides && b.as_constant().value_or(1) <= 0) {
    fail("expected a positive divisor, got {}", b.str());
  }
  lexer_.expect(")");
  if (divides) return function == "mod" ? mod(a, b) : floor_div(a, b);
  return function == "min" ? min(a, b) : max(a, b);
}

}  // namespace canela::ir
