# Generated from the Rust types by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: securitypolicies.gateway.envoyproxy.io
spec:
  group: gateway.envoyproxy.io
  names:
    categories:
    - envoy-gateway
    kind: SecurityPolicy
    plural: securitypolicies
    shortNames:
    - sp
    singular: securitypolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Who is served. A field not listed here is kept and named in status, and closes
          the policy's targets.
        properties:
          spec:
            description: >-
              Who is served. A field not listed here is kept and named in status, and closes
              the policy's targets.
            properties:
              jwt:
                description: Requests need a token that one of the providers accepts.
                properties:
                  failOpen:
                    description: Also serve requests whose token is missing or not valid.
                    type: boolean
                  optional:
                    description: Also serve requests that have no token.
                    type: boolean
                  providers:
                    description: Who may have signed a token.
                    items:
                      description: An issuer of tokens. It needs exactly one of remoteJWKS and localJWKS.
                      properties:
                        audiences:
                          description: "A token's `aud` must have one of these. Default: any."
                          items:
                            type: string
                          type: array
                        claimToHeaders:
                          description: Claims to pass to the backend.
                          items:
                            description: A claim, and the request header that gets it. The client's own value is removed.
                            properties:
                              claim:
                                description: The claim's name, with dots for a nested one.
                                type: string
                              header:
                                description: The header's name.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        extractFrom:
                          description: "Where the token is. Default: `Authorization: Bearer`, or the query parameter `access_token`."
                          properties:
                            cookies:
                              description: Names of cookies.
                              items:
                                type: string
                              type: array
                            headers:
                              description: Request headers.
                              items:
                                description: A header that has the token.
                                properties:
                                  name:
                                    description: The header's name.
                                    type: string
                                  valuePrefix:
                                    description: What comes before the token, such as "Bearer ".
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            params:
                              description: Names of query parameters.
                              items:
                                type: string
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        issuer:
                          description: "The `iss` that a token must have. Default: any."
                          type: string
                        localJWKS:
                          description: Keys in the policy or in a ConfigMap.
                          properties:
                            inline:
                              description: A JSON Web Key Set.
                              type: string
                            type:
                              description: "Which of the other two fields has them. Default: Inline."
                              enum:
                              - Inline
                              - ValueRef
                              type: string
                            valueRef:
                              description: A ConfigMap in this namespace, with the key set under `jwks`.
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        name:
                          description: The key of the token's payload in the request's metadata.
                          type: string
                        recomputeRoute:
                          description: "Refused if true: the route that was found next would skip its own policy."
                          type: boolean
                        remoteJWKS:
                          description: Keys that the proxy fetches.
                          properties:
                            backendRefs:
                              description: >-
                                One Service or Backend to ask in place of the URL's host. TLS to it needs a
                                BackendTLSPolicy.
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            cacheDuration:
                              description: "How long the keys are kept. Default: 5m."
                              type: string
                            failedRefetchDuration:
                              description: "The pause after a fetch that failed. Default: 1s."
                              type: string
                            uri:
                              description: An http or https URL.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              mergeType:
                description: "On a route's policy: StrategicMerge or JSONMerge fills unset fields from the Gateway's policy."
                type: string
              targetRef:
                description: A single target.
                properties:
                  group:
                    type: string
                  kind:
                    enum:
                    - Gateway
                    - ListenerSet
                    - HTTPRoute
                    - GRPCRoute
                    - TLSRoute
                    - TCPRoute
                    - UDPRoute
                    type: string
                  name:
                    type: string
                  sectionName:
                    type: string
                required:
                - kind
                - name
                type: object
                x-kubernetes-preserve-unknown-fields: true
              targetRefs:
                description: "Targets in this namespace: group, kind, name and, optionally, sectionName."
                items:
                  properties:
                    group:
                      type: string
                    kind:
                      enum:
                      - Gateway
                      - ListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - TLSRoute
                      - TCPRoute
                      - UDPRoute
                      type: string
                    name:
                      type: string
                    sectionName:
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              targetSelectors:
                description: Targets by kind, with matchLabels or matchExpressions.
                items:
                  properties:
                    group:
                      type: string
                    kind:
                      enum:
                      - Gateway
                      - ListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - TLSRoute
                      - TCPRoute
                      - UDPRoute
                      type: string
                    matchExpressions:
                      items:
                        properties:
                          key:
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      type: object
                    namespaces:
                      properties:
                        from:
                          enum:
                          - All
                          - Selector
                          - Same
                          type: string
                        selector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          required: []
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required: []
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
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
                      description: The GatewayClass, Gateway or ListenerSet, or a target that does not exist.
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
