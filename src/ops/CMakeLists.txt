outrider_library(ops HOT USES base)
