cmake_minimum_required(VERSION 3.25)
project(canela VERSION 0.1.0 LANGUAGES C CXX)

option(CANELA_TESTS "Build the C++ tests and the examples" OFF)
option(CANELA_PYTHON "Build the Python extension" OFF)

# Plain variables, which a project that includes this one does not see.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
# Headers are most of the time to compile or lint a file, so compiling each folder as one unit is
# three times as fast. In return, a name that is local to a file must be unique within its folder.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

include(cmake/Layer.cmake)
include(cmake/Cuda.cmake)

add_subdirectory(ops)
set(CANELA_LAYERS ir decomp frontend passes fusion runtime codegen_llvm codegen_cuda driver)
if(NOT CANELA_CUDA)
  list(REMOVE_ITEM CANELA_LAYERS codegen_cuda)
endif()
foreach(layer IN LISTS CANELA_LAYERS)
  add_subdirectory(${layer})
endforeach()
add_subdirectory(driver/library)

# A project that includes this one gets the library alone.
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(driver/cli)
  include(cmake/Install.cmake)
endif()

if(CANELA_PYTHON)
  add_subdirectory(python)
endif()

if(CANELA_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
