canela_layer(runtime USES canela_ir Threads::Threads)
