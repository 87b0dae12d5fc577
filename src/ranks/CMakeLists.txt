find_path(OUTRIDER_GLOO_INCLUDE gloo/allgather_ring.h REQUIRED)
find_library(OUTRIDER_GLOO_LIBRARY gloo REQUIRED)

outrider_library(ranks USES engine PRIVATE ${OUTRIDER_GLOO_LIBRARY})
target_include_directories(outrider_ranks SYSTEM PRIVATE ${OUTRIDER_GLOO_INCLUDE})
