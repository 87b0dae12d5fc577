outrider_library(engine HOT USES pairing)
