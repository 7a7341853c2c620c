# Header-only, since Debian's shared spdlog needs a newer libstdc++ than the wheel may.
find_package(spdlog REQUIRED)
canela_layer(driver EXCLUDE "^(cli|library)/"
  USES canela_decomp canela_passes canela_frontend canela_fusion canela_runtime
  PRIVATE canela_codegen_llvm spdlog::spdlog_header_only)
canela_tell_cuda(backend.cc)
if(CANELA_CUDA)
  target_link_libraries(canela_driver PRIVATE canela_codegen_cuda)
endif()
