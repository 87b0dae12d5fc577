outrider_library(backend_reference HOT USES ops)
