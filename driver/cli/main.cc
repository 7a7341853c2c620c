// The `canela` command.
#include <CLI/CLI.hpp>
#include <array>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <system_error>

#include "driver/compiled.h"
#include "ir/error.h"

namespace canela {
namespace {

constexpr std::size_t kMaxFileMiB = 256;

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 1 << 16> block{};
  while (file) {
    text.append(block.data(), file.read(block.data(), block.size()).gcount());
    if (text.size() > kMaxFileMiB << 20) fail("{}: exceeds the limit of {} MiB", path, kMaxFileMiB);
  }
  if (!file.eof()) fail("{}: {}", path, std::generic_category().message(errno));
  return text;
}

Program read_program(const std::string& path) {
  const std::string text = read_file(path);
  const bool is_json = std::filesystem::path(path).extension() == ".json";
  try {
    return is_json ? driver::read_paddle_json(text) : Program::from_text(text);
  } catch (const Error& error) {
    // An error in text IR begins with its line and column.
    fail("{}:{}{}", path, is_json ? " " : "", error.what());
  }
}

void add_opt_command(CLI::App& app) {
  struct Arguments {
    std::string file;
    std::string stage;
    CompileOptions options;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& opt = *app.add_subcommand("opt", "Print a program at one stage of the compiler");
  opt.add_option("FILE", arguments->file, "Text IR, or Paddle's PIR if the name ends in .json")
      ->type_name("")
      ->required();
  opt.add_option("--emit", arguments->stage,
                 "ir          the program as it was read\n"
                 "primitives  decomposed and simplified, with shapes\n"
                 "kernels     fused into kernels\n"
                 "llvm        optimized LLVM IR\n"
                 "asm         x86 assembly\n"
                 "cuda        CUDA C++, for a GPU\n"
                 "ptx         its PTX\n"
                 "ptxas       the registers and spills of each kernel")
      ->type_name("STAGE")
      ->required();
  opt.add_option("--device", arguments->options.device,
                 "cpu (the default), cuda, cuda:N, or one like cuda:sm_90, which needs no GPU")
      ->type_name("DEVICE");
  opt.add_option("--isa", arguments->options.cpu_isa,
                 "avx512, avx2 or sse2 (default: the widest that runs here)")
      ->type_name("ISA");
  opt.footer("Example:\n  canela opt examples/rms_norm.canela --emit kernels");
  opt.callback([arguments] {
    const auto& [file, stage, options] = *arguments;
    if (!(std::cout << driver::emit(read_program(file), stage, options) << std::flush)) {
      fail("cannot write the output: {}", std::generic_category().message(errno));
    }
  });
}

int run(int argc, char** argv) {
  CLI::App app("Canela compiles tensor programs into a few fused kernels.", "canela");
  app.set_version_flag("--version", "canela " CANELA_VERSION);
  add_opt_command(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fail("{}; see --help", error.what());
  }
  if (!app.get_subcommands().empty()) return 0;
  std::cerr << app.help();
  return 1;
}

}  // namespace
}  // namespace canela

int main(int argc, char** argv) {
  try {
    return canela::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "canela: " << error.what() << '\n';
    return 1;
  }
}
