outrider_library(checkpoint USES base ops)
