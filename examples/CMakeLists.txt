add_executable(rms_norm rms_norm.cc)
target_link_libraries(rms_norm PRIVATE canela::canela)
add_test(NAME example COMMAND rms_norm)
