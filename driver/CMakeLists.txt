find_package(spdlog REQUIRED)
canela_layer(driver
  USES canela_decomp canela_passes canela_frontend canela_fusion canela_runtime
  PRIVATE canela_codegen_llvm spdlog::spdlog)
canela_tell_cuda(backend.cc)
if(CANELA_CUDA)
  target_link_libraries(canela_driver PRIVATE canela_codegen_cuda)
endif()

# The library that users link. It exports what CANELA_API marks, and nothing of LLVM's.
list(TRANSFORM CANELA_LAYERS REPLACE "(.+)" "$<TARGET_OBJECTS:canela_\\1>" OUTPUT_VARIABLE objects)
add_library(canela SHARED ${objects})
add_library(canela::canela ALIAS canela)
target_compile_features(canela PUBLIC cxx_std_20)
target_include_directories(canela PUBLIC ${PROJECT_SOURCE_DIR}/include ${CANELA_GENERATED_DIR}/include)
target_link_libraries(canela PRIVATE canela_driver)
target_link_options(canela PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:-z,defs)
