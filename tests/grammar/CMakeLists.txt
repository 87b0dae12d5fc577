outrider_test(grammar USES grammar)
