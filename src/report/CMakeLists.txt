outrider_library(report USES base text)
