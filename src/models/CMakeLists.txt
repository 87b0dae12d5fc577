outrider_library(models USES pairing)
