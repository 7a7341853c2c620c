# The one binary of a pack: all of Canela, the tests that can run on a GPU, and a C interface.
add_library(canela_bridge SHARED bridge.cc)
target_link_libraries(canela_bridge PRIVATE cuda_device_tests)
# An RPATH, unlike a RUNPATH, also serves the libraries that lie beside it.
set_target_properties(canela_bridge PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
target_link_options(canela_bridge PRIVATE
  LINKER:--disable-new-dtags LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--as-needed
  LINKER:-z,defs)
