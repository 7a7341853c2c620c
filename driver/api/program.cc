#include "canela/program.h"

#include "ir/text/text.h"

namespace canela {

Program Program::from_text(std::string_view text) { return Program(ir::parse_text(text)); }
std::string Program::to_text() const { return ir::to_text(*graph_); }

}  // namespace canela
