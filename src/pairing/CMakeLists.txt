outrider_library(pairing USES layers)
