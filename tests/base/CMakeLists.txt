outrider_test(base USES base)
