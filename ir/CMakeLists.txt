canela_layer(ir)
