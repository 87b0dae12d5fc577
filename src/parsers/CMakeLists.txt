outrider_library(parsers USES base text)
