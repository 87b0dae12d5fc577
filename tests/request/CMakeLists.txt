outrider_test(request USES request)
