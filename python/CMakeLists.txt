find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE canela canela_options)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)

# Everything that the package carries beside its Python sources.
add_custom_target(canela_package DEPENDS _core)
install(TARGETS _core canela LIBRARY DESTINATION canela COMPONENT python)
if(TARGET canela_cli)
  add_dependencies(canela_package canela_cli)
  set_target_properties(canela_cli PROPERTIES INSTALL_RPATH $ORIGIN/..)
  install(TARGETS canela_cli RUNTIME DESTINATION canela/bin COMPONENT python)
endif()
