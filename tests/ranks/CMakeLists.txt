outrider_test(ranks USES backend_reference cli ranks)
