outrider_library(drafters USES pairing)
