find_package(nlohmann_json 3.11 REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
canela_layer(frontend USES canela_decomp PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(canela_frontend SYSTEM PUBLIC ${PROTOZERO_INCLUDE_DIR})
