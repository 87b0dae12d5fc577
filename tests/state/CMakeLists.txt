outrider_test(state USES state backend_reference)
