outrider_library(layers USES checkpoint state)
