cmake_minimum_required(VERSION 3.25)
project(canela VERSION 0.1.0 LANGUAGES C CXX)

option(CANELA_TESTS "Build the C++ tests and the example" OFF)
option(CANELA_PYTHON "Build the Python extension" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

include(cmake/Layer.cmake)

add_subdirectory(ops)
foreach(layer ir frontend decomp passes fusion runtime codegen_llvm driver)
  add_subdirectory(${layer})
endforeach()
add_subdirectory(driver/cli)

if(CANELA_PYTHON)
  add_subdirectory(python)
endif()

if(CANELA_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
