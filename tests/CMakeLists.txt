find_package(GTest REQUIRED)
canela_tell_cuda(driver/device_test.cc)

# Random graphs and the means to judge results, for both back ends.
file(GLOB fuzz_sources CONFIGURE_DEPENDS driver/*.cc)
list(FILTER fuzz_sources EXCLUDE REGEX "_test\\.cc$")
add_library(canela_fuzz STATIC ${fuzz_sources})
target_link_libraries(canela_fuzz PUBLIC canela_driver)

# One program a layer, from the .cc files in the folder of its name.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cc)
list(TRANSFORM sources REPLACE "/.*" "" OUTPUT_VARIABLE layers)
list(REMOVE_DUPLICATES layers)
list(REMOVE_ITEM layers cuda)
if(NOT CANELA_CUDA)
  list(FILTER layers EXCLUDE REGEX cuda)
endif()
foreach(layer IN LISTS layers)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cc)
  list(REMOVE_ITEM sources ${fuzz_sources})
  add_executable(${layer}_test ${sources})
  target_link_libraries(${layer}_test PRIVATE canela_${layer} GTest::gmock GTest::gtest_main)
  add_test(NAME ${layer} COMMAND ${layer}_test)
  set_tests_properties(${layer} PROPERTIES ENVIRONMENT CANELA_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
endforeach()
target_link_libraries(driver_test PRIVATE canela_fuzz)
add_subdirectory(stress)

if(CANELA_CUDA)
  add_subdirectory(cuda_host)
  # These can run on a GPU too.
  file(GLOB sources CONFIGURE_DEPENDS cuda/*.cc)
  list(FILTER sources EXCLUDE REGEX "stand_in_test")
  add_library(cuda_device_tests OBJECT ${sources})
  target_link_libraries(cuda_device_tests PUBLIC
    canela_fuzz canela_codegen_cuda canela_cuda_headers GTest::gmock)

  file(GLOB sources CONFIGURE_DEPENDS cuda/*stand_in_test.cc)
  add_executable(cuda_test ${sources})
  target_link_libraries(cuda_test PRIVATE cuda_device_tests cuda_host_driver GTest::gtest_main)
  add_dependencies(cuda_test cuda_host)
  add_test(NAME cuda COMMAND ${CMAKE_CURRENT_BINARY_DIR}/cuda_host/run $<TARGET_FILE:cuda_test>)
endif()
