// How the text form spells attributes, sizes and types, in both directions.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "ir/attribute.h"
#include "ir/text/lexer.h"
#include "ir/type.h"

namespace canela::ir {

/// The text is exact: attributes with the same text have the same bits.
std::string to_text(const Attribute& attribute);

class LiteralParser {
 public:
  static constexpr std::int64_t kMaxDimComplexity = 1024;

  LiteralParser(Lexer& lexer, std::span<const Tensor> stored) : lexer_(lexer), stored_(stored) {}

  Attribute attribute(AttributeType type);
  std::int64_t integer();
  Dim dim();
  Type type();
  /// Reads a type whose sizes may introduce symbols.
  Type input_type();
  /// Reads the name of a symbol that is not yet in use.
  Dim new_symbol(bool is_signed);

 private:
  template <class T>
  T number(bool negative, std::string_view what);
  template <class T>
  T real();
  template <class Read>
  auto list(Read read);
  bool truth();
  Scalar scalar();
  DType dtype();
  Tensor data();
  void element(const Tensor& tensor, std::int64_t position);
  Dim term(bool negative);
  Dim factor();
  Dim call(std::string_view function);

  Lexer& lexer_;
  std::span<const Tensor> stored_;
  std::unordered_map<std::string_view, Dim> symbols_;
};

}  // namespace canela::ir
