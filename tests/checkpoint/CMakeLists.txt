outrider_test(checkpoint USES checkpoint)
