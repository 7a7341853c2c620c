#include "ir/text/lexer.h"

#include <algorithm>
#include <charconv>

namespace canela::ir {
namespace {

using Kind = Token::Kind;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::size_t kLongestQuotedToken = 40;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_word_part(char c) { return is_letter(c) || is_digit(c) || c == '.'; }
bool is_printable(char c) { return c >= ' ' && c <= '~'; }

std::size_t word_length(std::string_view text) {
  return std::ranges::find_if_not(text, is_word_part) - text.begin();
}

std::size_t number_length(std::string_view text) {
  const std::size_t length = word_length(text);
  const bool in_exponent = text[length - 1] == 'e' || text[length - 1] == 'E';
  const std::string_view rest = text.substr(length);
  if (!in_exponent || !(rest.starts_with('-') || rest.starts_with('+'))) return length;
  return length + 1 + word_length(rest.substr(1));
}

// Zero if the string does not end on its line.
std::size_t string_length(std::string_view text) {
  for (std::size_t i = 1; i < text.size() && text[i] != '\n'; i += text[i] == '\\' ? 2 : 1) {
    if (text[i] == '"') return i + 1;
  }
  return 0;
}

std::string describe(const Token& token) {
  if (token.kind == Kind::end) return "the end of the text";
  if (token.text == "\"") return "a string with no closing quote";
  const std::string_view start = token.text.substr(0, kLongestQuotedToken);
  if (std::ranges::all_of(start, is_printable)) return fmt::format("'{}'", start);
  return quote(start) + " (the text is read as UTF-8, and only strings and comments may go " +
         "beyond ASCII)";
}

}  // namespace

bool is_word(std::string_view text) {
  return !text.empty() && is_letter(text.front()) && word_length(text) == text.size();
}

bool is_identifier(std::string_view text) {
  return is_word(text) && text.find('.') == std::string_view::npos;
}

std::string quote(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') literal += '\\';
    literal += is_printable(c) ? std::string(1, c)
                               : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

Lexer::Lexer(std::string_view text)
    : text_(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0)),
      next_(scan(0)),
      blamed_(next_) {}

Token Lexer::scan(std::size_t from) const {
  std::string_view rest = text_.substr(from);
  const auto skip_to = [&](std::size_t at) { rest.remove_prefix(std::min(at, rest.size())); };
  for (;;) {
    skip_to(rest.find_first_not_of(" \t\r\n"));
    if (!rest.starts_with('#')) break;
    skip_to(rest.find_first_of("\r\n"));
  }
  const auto token = [&](Kind kind, std::size_t size) { return Token{kind, rest.substr(0, size)}; };
  if (rest.empty()) return token(Kind::end, 0);
  if (is_letter(rest.front())) return token(Kind::word, word_length(rest));
  if (is_digit(rest.front())) return token(Kind::number, number_length(rest));
  if (rest.front() == '%') {
    if (const std::size_t size = word_length(rest.substr(1))) return token(Kind::value, size + 1);
  }
  if (rest.front() == '"') {
    if (const std::size_t size = string_length(rest)) return token(Kind::string, size);
  }
  return token(Kind::punctuation, rest.starts_with("==") || rest.starts_with(">=") ? 2 : 1);
}

Token Lexer::take() {
  blamed_ = next_;
  // The parser recurses only inside brackets, so this bounds its stack.
  if (at("(") || at("[") || at("{")) ++depth_;
  if (at(")") || at("]") || at("}")) --depth_;
  if (depth_ > kMaxNesting) fail("brackets nest deeper than the limit of {}", kMaxNesting);
  next_ = peek_second();
  return blamed_;
}

Token Lexer::take(Kind kind, std::string_view what) {
  if (!at(kind)) reject(what);
  return take();
}

std::string Lexer::take_string() {
  const std::string_view literal = take(Kind::string, "a string in double quotes").text;
  std::string text;
  for (std::size_t i = 1; i + 1 < literal.size(); ++i) {
    const bool is_escape = literal[i] == '\\';
    if (is_escape) ++i;
    if (!is_escape || literal[i] == '"' || literal[i] == '\\') {
      text += literal[i];
    } else {
      const std::string_view digits = literal.substr(i + 1, 2);
      unsigned char byte = 0;
      const char* end = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr;
      if (literal[i] != 'x' || end != digits.end()) {
        fail(R"(expected \", \\ or \x and two hexadecimal digits after a backslash, got {})",
             quote(literal.substr(i, 1)));
      }
      text += static_cast<char>(byte);
      i += 2;
    }
  }
  return text;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  take();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) reject(fmt::format("'{}'", text));
}

void Lexer::reject(std::string_view expected) {
  blame(next_);
  fail("expected {}, got {}", expected, describe(next_));
}

std::string Lexer::blamed_position() const {
  const std::string_view before(text_.begin(), blamed_.text.begin());
  const std::size_t line_start = before.rfind('\n') + 1;  // npos wraps to 0.
  return fmt::format("{}:{}", std::ranges::count(before, '\n') + 1, before.size() - line_start + 1);
}

}  // namespace canela::ir
