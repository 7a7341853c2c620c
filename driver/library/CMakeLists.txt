# The library that users link. Before 1.0, each minor version has its own ABI.
list(TRANSFORM CANELA_LAYERS REPLACE "(.+)" "$<TARGET_OBJECTS:canela_\\1>" OUTPUT_VARIABLE objects)
add_library(canela SHARED ${objects} no_static_destructors.cc old_glibc.cc)
add_library(canela::canela ALIAS canela)
set_target_properties(canela PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(canela PUBLIC cxx_std_20)
target_include_directories(canela PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${CANELA_GENERATED_DIR}/include>")
# The static libgcc supplies the float16 conversions, which the shared one lacks before GCC 12.
target_link_libraries(canela PRIVATE canela_driver -lgcc)
# Debian's LLVM asks for Z3, which nothing here calls.
target_link_options(canela PRIVATE LINKER:--as-needed LINKER:--gc-sections LINKER:-z,defs)
# The pool's threads outlive a dlclose.
target_link_options(canela PRIVATE LINKER:-z,nodelete)
canela_export_only(canela exports.map)
