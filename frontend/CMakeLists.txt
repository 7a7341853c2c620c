find_package(nlohmann_json 3.11 REQUIRED)
canela_layer(frontend USES canela_ir PRIVATE nlohmann_json::nlohmann_json)
