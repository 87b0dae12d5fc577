outrider_test(ranks USES ranks)
