outrider_test(text USES text)
