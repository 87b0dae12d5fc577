outrider_library(compare USES base engine request)
