# The CUDA back end needs headers alone. It opens NVIDIA's libraries at run time.
set(cuda_hints ${CUDAToolkit_ROOT} ENV CUDA_PATH ENV CUDA_HOME /usr/local/cuda)
find_path(CANELA_CUDA_INCLUDE_DIR nvrtc.h HINTS ${cuda_hints} PATH_SUFFIXES include)
find_path(CANELA_CUDNN_INCLUDE_DIR cudnn.h HINTS ${cuda_hints} PATH_SUFFIXES include)

set(has_cuda_headers OFF)
if(CANELA_CUDNN_INCLUDE_DIR AND EXISTS ${CANELA_CUDA_INCLUDE_DIR}/cuda.h)
  file(STRINGS ${CANELA_CUDA_INCLUDE_DIR}/cuda.h cuda_13 REGEX "^#define CUDA_VERSION 13[0-9][0-9][0-9]$")
  if(cuda_13)
    set(has_cuda_headers ON)
  endif()
endif()
option(CANELA_CUDA "Build the CUDA back end" ${has_cuda_headers})
message(STATUS "CUDA back end: ${CANELA_CUDA}")

if(CANELA_CUDA)
  if(NOT has_cuda_headers)
    message(FATAL_ERROR "CANELA_CUDA needs the headers of CUDA 13 and cuDNN 9. "
      "Set CANELA_CUDA_INCLUDE_DIR and CANELA_CUDNN_INCLUDE_DIR, or turn it off.")
  endif()
  add_library(canela_cuda_headers INTERFACE)
  target_include_directories(canela_cuda_headers SYSTEM INTERFACE
    ${CANELA_CUDA_INCLUDE_DIR} ${CANELA_CUDNN_INCLUDE_DIR})
  target_link_libraries(canela_cuda_headers INTERFACE ${CMAKE_DL_LIBS})
endif()

# Tells one source file whether there is a CUDA back end, so that the others compile alike.
function(canela_tell_cuda source)
  set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS CANELA_CUDA=$<BOOL:${CANELA_CUDA}>)
endfunction()
