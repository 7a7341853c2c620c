canela_layer(runtime USES canela_ir Threads::Threads)
canela_tell_cuda(device.cc)

if(CANELA_CUDA)
  file(GLOB sources CONFIGURE_DEPENDS cuda/*.cc)
  target_sources(canela_runtime PRIVATE ${sources})
  target_link_libraries(canela_runtime PRIVATE canela_cuda_headers)
endif()
