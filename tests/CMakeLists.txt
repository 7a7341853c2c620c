find_package(GTest REQUIRED)
canela_tell_cuda(driver/api/device_test.cc)

# Random graphs and the means to judge results, for both back ends.
add_library(canela_fuzz STATIC)
canela_sources(canela_fuzz FOLDER fuzz)
target_link_libraries(canela_fuzz PUBLIC canela_driver)

# canela_test(NAME library...) makes a program of the tests in the folder NAME.
function(canela_test name)
  add_executable(${name}_test)
  canela_sources(${name}_test FOLDER ${name})
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT CANELA_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
endfunction()

foreach(layer ir frontend decomp passes runtime)
  canela_test(${layer} canela_${layer})
endforeach()
# These also run what they compile.
foreach(folder fusion codegen_llvm driver)
  canela_test(${folder} canela_fuzz canela_codegen_llvm)
endforeach()
add_subdirectory(stress)

if(CANELA_CUDA)
  canela_test(codegen_cuda canela_codegen_cuda)
  add_subdirectory(cuda_host)
  # These can run on a GPU too.
  file(GLOB sources CONFIGURE_DEPENDS cuda/*.cc)
  list(FILTER sources EXCLUDE REGEX "stand_in_test")
  add_library(cuda_device_tests OBJECT ${sources})
  target_link_libraries(cuda_device_tests PUBLIC
    canela_fuzz canela_codegen_cuda canela_cuda_headers GTest::gmock)
  add_executable(cuda_device_test)
  target_link_libraries(cuda_device_test PRIVATE cuda_device_tests GTest::gtest_main)
  target_link_options(cuda_device_test PRIVATE LINKER:--gc-sections LINKER:--as-needed)

  file(GLOB sources CONFIGURE_DEPENDS cuda/*stand_in_test.cc)
  add_executable(cuda_test ${sources})
  target_link_libraries(cuda_test PRIVATE cuda_device_tests cuda_host_driver GTest::gtest_main)
  add_dependencies(cuda_test cuda_host)
  add_test(NAME cuda COMMAND ${CMAKE_CURRENT_BINARY_DIR}/cuda_host/run $<TARGET_FILE:cuda_test>)
endif()
