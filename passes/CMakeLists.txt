canela_layer(passes USES canela_ir)
