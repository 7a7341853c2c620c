set(CANELA_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)

add_library(canela_options INTERFACE)
target_compile_options(canela_options INTERFACE -Wall -Wextra -ffp-contract=off)
# The build type is the top project's to set. Without one, Canela is still optimized.
target_compile_options(canela_options INTERFACE $<$<CONFIG:>:-O2>)
target_include_directories(canela_options INTERFACE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include
  ${CANELA_GENERATED_DIR} ${CANELA_GENERATED_DIR}/include)
target_link_libraries(canela_options INTERFACE fmt::fmt)

# canela_layer(NAME [USES target...] [PRIVATE target...]) builds this folder's sources, and those
# generated for it, as canela_NAME. USES names the layers it may call. Sources named cuda_* need
# the CUDA back end.
function(canela_layer name)
  cmake_parse_arguments(LAYER "" "" "USES;PRIVATE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  if(NOT CANELA_CUDA)
    list(FILTER sources EXCLUDE REGEX "/cuda_[^/]*$")
  endif()
  file(GLOB generated CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/ops/templates
       ${PROJECT_SOURCE_DIR}/ops/templates/${name}/*.cc.j2)
  list(TRANSFORM generated REPLACE "(.*)\\.j2$" "${CANELA_GENERATED_DIR}/\\1")
  add_library(canela_${name} STATIC ${sources} ${generated} CMakeLists.txt)
  set_target_properties(canela_${name} PROPERTIES LINKER_LANGUAGE CXX)
  add_dependencies(canela_${name} canela_generate)
  target_link_libraries(canela_${name} PUBLIC canela_options ${LAYER_USES} PRIVATE ${LAYER_PRIVATE})
endfunction()

# Exports from a shared library only what a version script lists. Hidden visibility alone would
# still export the templates of the standard library, and everything of LLVM's.
function(canela_export_only target script)
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${script})
endfunction()
