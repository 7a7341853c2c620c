find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
find_library(SLEEF_LIBRARY sleef REQUIRED)

# Static, because the host process may hold another LLVM.
llvm_map_components_to_libnames(llvm_libraries orcjit instcombine scalaropts x86codegen x86desc x86info)
add_library(canela_llvm INTERFACE)
target_include_directories(canela_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(canela_llvm INTERFACE ${llvm_libraries})

canela_layer(codegen_llvm USES canela_fusion canela_runtime canela_llvm PRIVATE ${SLEEF_LIBRARY})

# These run in every call, so they are optimized whatever the build type.
file(GLOB routines CONFIGURE_DEPENDS routines/*.cc)
set_source_files_properties(${routines} PROPERTIES
  COMPILE_OPTIONS "-O3;$<$<CXX_COMPILER_ID:GNU>:-Wno-unknown-pragmas>")

# jit.cc picks LLVM's passes, so a cache must not give one version of it the code of another.
file(SHA1 ${CMAKE_CURRENT_SOURCE_DIR}/jit/jit.cc jit_hash)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS jit/jit.cc)
target_compile_definitions(canela_codegen_llvm PRIVATE CANELA_JIT_HASH="${jit_hash}")
