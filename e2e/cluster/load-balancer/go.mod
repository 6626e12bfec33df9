module gatewright/e2e/load-balancer

go 1.26
