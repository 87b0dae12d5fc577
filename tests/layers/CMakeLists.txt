outrider_test(layers USES layers backend_reference)
