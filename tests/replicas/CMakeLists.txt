outrider_test(replicas USES cli server)
