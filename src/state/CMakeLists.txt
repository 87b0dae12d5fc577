outrider_library(state HOT USES ops)
