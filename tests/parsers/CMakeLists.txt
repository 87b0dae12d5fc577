outrider_test(parsers USES parsers)
