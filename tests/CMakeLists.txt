find_package(GTest REQUIRED)

# One program a layer, from the .cc files in the folder of its name.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cc)
list(TRANSFORM sources REPLACE "/.*" "" OUTPUT_VARIABLE layers)
list(REMOVE_DUPLICATES layers)
if(NOT CANELA_CUDA)
  list(FILTER layers EXCLUDE REGEX cuda)
endif()
foreach(layer IN LISTS layers)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cc)
  add_executable(${layer}_test ${sources})
  target_link_libraries(${layer}_test PRIVATE canela_${layer} GTest::gmock GTest::gtest_main)
  add_test(NAME ${layer} COMMAND ${layer}_test)
endforeach()

if(CANELA_CUDA)
  add_subdirectory(cuda_host)
endif()
