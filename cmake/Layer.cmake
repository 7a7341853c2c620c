set(CANELA_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)

add_library(canela_options INTERFACE)
target_compile_options(canela_options INTERFACE -Wall -Wextra -ffp-contract=off)
# The build type is the top project's to set. Without one, Canela is still optimized.
target_compile_options(canela_options INTERFACE $<$<CONFIG:>:-O2>)
target_include_directories(canela_options INTERFACE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include
  ${CANELA_GENERATED_DIR} ${CANELA_GENERATED_DIR}/include)
target_link_libraries(canela_options INTERFACE fmt::fmt)

# canela_sources(TARGET [EXCLUDE regex] [FOLDER folder]) adds the sources in a folder, by default
# this one, and in those below it. Those of one folder make one unit of the unity build.
function(canela_sources target)
  cmake_parse_arguments(ARG "" "EXCLUDE;FOLDER" "" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
       ${CMAKE_CURRENT_SOURCE_DIR}/${ARG_FOLDER}/*.cc)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${ARG_EXCLUDE})
  endif()
  if(NOT CANELA_CUDA)
    list(FILTER sources EXCLUDE REGEX "(^|/)cuda[_/]")
  endif()
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "in_${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

# canela_layer(NAME [USES target...] [PRIVATE target...] [EXCLUDE regex]) builds the sources in and
# below this folder, and those generated for it, as canela_NAME. USES names the layers it may call.
function(canela_layer name)
  cmake_parse_arguments(LAYER "" "EXCLUDE" "USES;PRIVATE" ${ARGN})
  file(GLOB generated CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/ops/templates
       ${PROJECT_SOURCE_DIR}/ops/templates/${name}/*.cc.j2)
  list(TRANSFORM generated REPLACE "(.*)\\.j2$" "${CANELA_GENERATED_DIR}/\\1")
  add_library(canela_${name} STATIC ${generated})
  set_source_files_properties(${generated} PROPERTIES UNITY_GROUP generated)
  canela_sources(canela_${name} EXCLUDE ${LAYER_EXCLUDE})
  add_dependencies(canela_${name} canela_generate)
  target_link_libraries(canela_${name} PUBLIC canela_options ${LAYER_USES} PRIVATE ${LAYER_PRIVATE})
endfunction()

# Exports from a shared library only what a version script lists. Hidden visibility alone would
# still export the templates of the standard library, and everything of LLVM's.
function(canela_export_only target script)
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${script})
endfunction()
