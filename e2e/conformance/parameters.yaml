# The suite runs many Gateways at once on one small node, and deletes them as it goes.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: conformance
  namespace: gatewright-system
spec:
  concurrency: 1
  shutdown: {drainTimeout: 1s}
  provider:
    type: Kubernetes
    kubernetes:
      envoyDeployment:
        container:
          resources: {requests: {cpu: 10m}}
