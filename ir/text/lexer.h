#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "ir/error.h"

namespace canela::ir {

/// Letters, digits and underscores, with no digit first: what may name a size.
bool is_identifier(std::string_view text);
/// An identifier that may also hold dots: what may name an op, or follow a `%`.
bool is_word(std::string_view text);
/// Spells `text` as a string literal, with escapes for all but printable ASCII.
std::string quote(std::string_view text);

struct Token {
  enum class Kind : std::uint8_t { word, value, number, string, punctuation, end };
  Kind kind = Kind::end;
  /// As written, with any `%` or quotes.
  std::string_view text;
};

/// Splits the text form into tokens. Line ends count as spaces.
///
/// Errors carry no position: whoever catches one asks for `blamed_position()`.
class Lexer {
 public:
  static constexpr int kMaxNesting = 64;

  explicit Lexer(std::string_view text);

  const Token& peek() const { return next_; }
  Token peek_second() const { return scan(end_of(next_)); }
  bool at(Token::Kind kind) const { return next_.kind == kind; }
  bool at(std::string_view text) const { return next_.text == text; }
  std::size_t bytes_left() const { return text_.size() - end_of(next_); }

  Token take();
  /// Throws "expected `what`" unless the next token is of this kind.
  Token take(Token::Kind kind, std::string_view what);
  std::string take_string();
  bool accept(std::string_view text);
  void expect(std::string_view text);

  /// Reads items separated by commas, and then `close`.
  template <class ReadItem>
  void list_until(std::string_view close, ReadItem read_item) {
    while (!accept(close)) {
      read_item();
      if (!accept(",") && !at(close)) reject(fmt::format("',' or '{}'", close));
    }
  }

  /// Reports that the next token is not what was expected.
  [[noreturn]] void reject(std::string_view expected);
  /// Points errors at `token` until the next `take`. By default they point at the last one taken.
  void blame(const Token& token) { blamed_ = token; }
  /// "line:column"
  std::string blamed_position() const;

 private:
  Token scan(std::size_t from) const;
  std::size_t end_of(const Token& token) const { return token.text.end() - text_.begin(); }

  std::string_view text_;
  Token next_;
  Token blamed_;
  int depth_ = 0;
};

}  // namespace canela::ir
