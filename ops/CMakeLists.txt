find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import jinja2, yaml" RESULT_VARIABLE failed ERROR_QUIET)
if(failed)
  message(FATAL_ERROR "Canela's build generates code with PyYAML and Jinja2, and ${Python_EXECUTABLE} "
    "lacks one of them. Install both with pip (Debian has python3-yaml and python3-jinja2), or set "
    "Python_EXECUTABLE to a Python that has them.")
endif()

file(GLOB_RECURSE definitions CONFIGURE_DEPENDS *.yaml *.py *.j2)
file(GLOB_RECURSE outputs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/templates *.j2)
list(FILTER outputs INCLUDE REGEX "/")
list(TRANSFORM outputs REPLACE "(.*)\\.j2$" "${CANELA_GENERATED_DIR}/\\1")

add_custom_command(
  OUTPUT ${outputs}
  COMMAND Python::Interpreter -B -m ops.generate ${CANELA_GENERATED_DIR}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  DEPENDS ${definitions}
  COMMENT "Generating ops from YAML")
add_custom_target(canela_generate DEPENDS ${outputs})
