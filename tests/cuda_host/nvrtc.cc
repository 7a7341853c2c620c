// The stand-in `libnvrtc.so.13`. Its "cubin" is a shared object for the host, with sanitizers.
#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <regex>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr std::array kArchitectures = {75, 80, 86, 89, 90, 100, 120};

struct Program {
  std::string source;
  std::string log = {};
  std::string ptx = {};
  std::string object = {};
};

Program& program_of(nvrtcProgram handle) { return *reinterpret_cast<Program*>(handle); }

// Tells the driver of each shared array and each kernel. Lines keep their numbers.
std::string instrumented(const std::string& source) {
  static const std::regex shared(R"(^([^/]*\b__shared__ [^;\[]*\b(\w+)(\[[^;]*)?;))");
  static const std::regex kernel(
      R"(^\s*extern "C" __global__ void\s+(?:__launch_bounds__\((\d+)[^)]*\)\s+)?(\w+)\()");
  std::string text;
  std::string exports;
  for (std::size_t start = 0; start < source.size();) {
    const std::size_t end = std::min(source.find('\n', start), source.size());
    std::string line = source.substr(start, end - start);
    if (line.find("__shared__") != std::string::npos) {
      line = std::regex_replace(line, shared,
                                "$1 cuda_host::machine->declare_shared(&$2, sizeof $2);");
    }
    // The name may be on a later line.
    if (std::smatch match;
        line.find("__global__") != std::string::npos &&
        std::regex_search(source.begin() + static_cast<std::ptrdiff_t>(start), source.end(), match,
                          kernel, std::regex_constants::match_continuous)) {
      exports += fmt::format(
          "extern \"C\" __attribute__((visibility(\"default\"))) const cuda_host::Kernel "
          "cuda_host_kernel_{0} = cuda_host::Trampoline<{0}>::kernel({1});\n",
          match.str(2), match[1].matched ? match.str(1) : "1024");
    }
    text += line + '\n';
    start = end + 1;
  }
  return text + exports;
}

std::string contents_of(const std::string& file) {
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  return text.str();
}

bool run_in(const std::string& folder, std::vector<const char*> command) {
  command.push_back(nullptr);
  // Nothing else of the environment: the compiler is not to run under the preloaded sanitizer.
  std::string path = "PATH=/usr/bin:/bin";
  const std::array<char*, 2> environment = {path.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "log", O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, command[0], &actions, nullptr, const_cast<char**>(command.data()),
                  environment.data()) == 0) {
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  }
  posix_spawn_file_actions_destroy(&actions);
  return status == 0;
}

nvrtcResult compile_for_host(Program& program) {
  std::string folder = std::filesystem::temp_directory_path() / "cuda_host.XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return NVRTC_ERROR_INTERNAL_ERROR;
  std::ofstream(folder + "/kernels.cu") << instrumented(program.source);
  // clang-format off
  const bool is_compiled = run_in(folder, {
      CUDA_HOST_COMPILER, "-x", "c++", "kernels.cu", "-o", "kernels.so",
      "-include", CUDA_HOST_BUILT_INS, "-std=c++17", "-nostdinc", "-fno-exceptions",
      "-Wno-everything", "-Werror=cast-align",
      "-O0", "-gline-tables-only", "-ffp-contract=off", "-ftrivial-auto-var-init=pattern",
      "-fsanitize=address,alignment,bool,array-bounds,integer-divide-by-zero,return",
      "-fsanitize=shift-exponent,signed-integer-overflow",
      "-fno-sanitize-recover=all", "-fno-sanitize-address-use-after-scope",
      "-fsanitize-address-use-after-return=never",
      // The process already has the sanitizer's runtime and the C library.
      "-fPIC", "-shared", "-fvisibility=hidden", "-nostdlib", "-fno-sanitize-link-runtime",
      "-fuse-ld=lld"});
  // clang-format on
  program.log += contents_of(folder + "/log");
  program.object = contents_of(folder + "/kernels.so");
  std::filesystem::remove_all(folder);
  return is_compiled ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(library, #function))

// Keeps the log and the PTX.
nvrtcResult compile_with_nvrtc(Program& program, int option_count, const char* const* options) {
  static void* const library = dlopen(CUDA_HOST_REAL_NVRTC, RTLD_NOW);
  if (library == nullptr) {
    program.log = "cannot open " CUDA_HOST_REAL_NVRTC;
    return NVRTC_ERROR_INTERNAL_ERROR;
  }
  nvrtcProgram real = nullptr;
  REAL(nvrtcCreateProgram)(&real, program.source.c_str(), "kernels.cu", 0, nullptr, nullptr);
  const nvrtcResult result = REAL(nvrtcCompileProgram)(real, option_count, options);
  const auto text = [&](auto get_size, auto get) {
    std::size_t size = 0;
    if (get_size(real, &size) != NVRTC_SUCCESS || size == 0) return std::string();
    std::string bytes(size - 1, '\0');
    get(real, bytes.data());
    return bytes;
  };
  program.log = text(REAL(nvrtcGetProgramLogSize), REAL(nvrtcGetProgramLog));
  program.ptx = text(REAL(nvrtcGetPTXSize), REAL(nvrtcGetPTX));
  REAL(nvrtcDestroyProgram)(&real);
  return result;
}

#undef REAL

// Each part is given with a terminator.
nvrtcResult give_size(const std::string& part, std::size_t* size) {
  *size = part.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult give(const std::string& part, char* bytes) {
  std::copy_n(part.c_str(), part.size() + 1, bytes);
  return NVRTC_SUCCESS;
}

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult result) {
  if (result == NVRTC_SUCCESS) return "NVRTC_SUCCESS";
  return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR unknown";
}

// One that NVIDIA's never has, so that no cache takes these cubins for real ones.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 0;
  *minor = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = kArchitectures.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kArchitectures, architectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int header_count, const char* const* /*headers*/,
                               const char* const* /*header_names*/) {
  if (header_count != 0) return NVRTC_ERROR_INVALID_INPUT;
  *program = reinterpret_cast<nvrtcProgram>(new Program{source});
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete &program_of(*program);
  *program = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram handle, int option_count, const char* const* options) {
  // A test may compile one program hundreds of times.
  static auto& compiled = *new std::map<std::string, Program>;
  static std::mutex mutex;
  Program& program = program_of(handle);
  const std::string key =
      fmt::format("{}\n{}", fmt::join(options, options + option_count, " "), program.source);
  if (const std::scoped_lock lock(mutex); compiled.contains(key)) {
    program = compiled.at(key);
    return NVRTC_SUCCESS;
  }
  nvrtcResult result = NVRTC_SUCCESS;
  if (std::getenv("CUDA_HOST_NVRTC") != nullptr) {
    result = compile_with_nvrtc(program, option_count, options);
  }
  if (result == NVRTC_SUCCESS) result = compile_for_host(program);
  const std::scoped_lock lock(mutex);
  if (result == NVRTC_SUCCESS) compiled.emplace(key, program);
  return result;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, std::size_t* size) {
  return give_size(program_of(program).log, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return give(program_of(program).log, log);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, std::size_t* size) {
  return give_size(program_of(program).ptx, size);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* ptx) {
  return give(program_of(program).ptx, ptx);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  return give_size(program_of(program).object, size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  return give(program_of(program).object, cubin);
}
