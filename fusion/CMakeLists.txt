find_library(ISL_LIBRARY isl REQUIRED)
canela_layer(fusion USES canela_ir PRIVATE ${ISL_LIBRARY})
