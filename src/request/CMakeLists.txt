outrider_library(request USES engine grammar parsers text)
