# Generated from the Rust types by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backendtrafficpolicies.gateway.envoyproxy.io
spec:
  group: gateway.envoyproxy.io
  names:
    categories:
    - envoy-gateway
    kind: BackendTrafficPolicy
    plural: backendtrafficpolicies
    shortNames:
    - btp
    singular: backendtrafficpolicy
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          How the proxy treats backends. Fields not listed here are kept and named in a
          status warning.
        properties:
          spec:
            description: >-
              How the proxy treats backends. Fields not listed here are kept and named in a
              status warning.
            properties:
              mergeType:
                description: "On a route's policy: StrategicMerge or JSONMerge fills unset fields from the Gateway's policy."
                type: string
              retry:
                description: Retries. A rule's own `retry` takes precedence.
                properties:
                  numRetries:
                    description: "How many. Default: 2."
                    minimum: 0
                    type: integer
                  perRetry:
                    description: Each attempt.
                    properties:
                      backOff:
                        description: The pause between attempts.
                        properties:
                          baseInterval:
                            description: The first pause.
                            type: string
                          maxInterval:
                            description: "The longest pause. Default: ten times the first."
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      timeout:
                        description: Time for one attempt.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  retryOn:
                    description: "What is retried. Default: failures to connect, and 503."
                    properties:
                      httpStatusCodes:
                        description: Status codes, for the trigger retriable-status-codes.
                        items:
                          minimum: 0
                          type: integer
                        type: array
                      triggers:
                        description: Envoy's retry conditions, such as 5xx or reset.
                        items:
                          type: string
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              targetRef:
                description: A single target.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              targetRefs:
                description: "Targets in this namespace: group, kind, name and, optionally, sectionName."
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              targetSelectors:
                description: Targets by kind, with matchLabels or matchExpressions.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              timeout:
                description: Timeouts towards backends.
                properties:
                  http:
                    description: For HTTP and gRPC routes.
                    properties:
                      connectionIdleTimeout:
                        description: "Time that a backend connection may have no request. Default: 1h."
                        type: string
                      maxConnectionDuration:
                        description: Time that a backend connection may last.
                        type: string
                      maxStreamDuration:
                        description: Time that a request may last.
                        type: string
                      requestTimeout:
                        description: "Time for a whole response; 0s is no limit. A rule's own timeouts take precedence. Default: 15s."
                        type: string
                      streamIdleTimeout:
                        description: Time that a request may have no activity.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  tcp:
                    description: For connections.
                    properties:
                      connectTimeout:
                        description: "Time to connect. Default: 10s."
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: Whether it is in force.
            properties:
              ancestors:
                description: One entry for each user of this object.
                items:
                  properties:
                    ancestorRef:
                      description: The GatewayClass or Gateway.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    conditions:
                      items:
                        properties:
                          lastTransitionTime:
                            format: date-time
                            type: string
                          message:
                            type: string
                          observedGeneration:
                            format: int64
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        type: object
                      type: array
                    controllerName:
                      description: The controller that wrote this entry.
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
