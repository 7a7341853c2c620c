canela_layer(decomp USES canela_ir)
