add_executable(rms_norm rms_norm.cc)
target_link_libraries(rms_norm PRIVATE canela::canela)
add_test(NAME example COMMAND rms_norm)

# Compiled here for the linter. The tests build its own project against an installed Canela.
add_library(run_model OBJECT run_model/run_model.cc)
target_link_libraries(run_model PRIVATE canela::canela)
