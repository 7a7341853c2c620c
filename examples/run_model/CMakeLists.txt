# A project of its own. It uses an installed Canela, or builds the one at -DCANELA_URL=<git URL>.
cmake_minimum_required(VERSION 3.25)
project(run_model LANGUAGES CXX)

if(CANELA_URL)
  include(FetchContent)
  FetchContent_Declare(canela GIT_REPOSITORY ${CANELA_URL} GIT_TAG main)
  FetchContent_MakeAvailable(canela)
else()
  find_package(canela 0.1 REQUIRED)
endif()

add_executable(run_model run_model.cc)
target_link_libraries(run_model PRIVATE canela::canela)
