# Generated from the Rust types by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clienttrafficpolicies.gateway.envoyproxy.io
spec:
  group: gateway.envoyproxy.io
  names:
    categories:
    - envoy-gateway
    kind: ClientTrafficPolicy
    plural: clienttrafficpolicies
    shortNames:
    - ctp
    singular: clienttrafficpolicy
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          How the proxy treats its clients. Fields not listed here are kept and named in
          a status warning.
        properties:
          spec:
            description: >-
              How the proxy treats its clients. Fields not listed here are kept and named in
              a status warning.
            properties:
              clientIPDetection:
                description: "Where the client's address comes from. Default: the connection."
                properties:
                  customHeader:
                    description: Take the address from a header of its own.
                    properties:
                      failClosed:
                        description: Answer 403 when the header is missing or is no address.
                        type: boolean
                      name:
                        description: The header's name.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  xForwardedFor:
                    description: Take the address from X-Forwarded-For.
                    properties:
                      disableXForwardedForAppend:
                        description: Do not add the peer's address to the header.
                        type: boolean
                      numTrustedHops:
                        description: The position of the client's address, counted from the right.
                        minimum: 0
                        type: integer
                      trustedCIDRs:
                        description: The ranges of the proxies in front of this one.
                        items:
                          type: string
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              connection:
                description: Connection settings.
                properties:
                  bufferLimit:
                    description: "Bytes buffered for each connection. Default: 32Ki."
                    x-kubernetes-int-or-string: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              enableProxyProtocol:
                description: Require the PROXY protocol. `proxyProtocol` takes precedence.
                type: boolean
              headers:
                description: Request header handling.
                properties:
                  earlyRequestHeaders:
                    description: Changes made before routing and before client address detection.
                    properties:
                      add:
                        description: Headers to append.
                        items:
                          description: An HTTP header.
                          properties:
                            name:
                              description: The header's name.
                              type: string
                            value:
                              description: The header's value.
                              type: string
                          required:
                          - name
                          - value
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      addIfAbsent:
                        description: Headers to add unless the request has them.
                        items:
                          description: An HTTP header.
                          properties:
                            name:
                              description: The header's name.
                              type: string
                            value:
                              description: The header's value.
                              type: string
                          required:
                          - name
                          - value
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      remove:
                        description: Names of headers to remove.
                        items:
                          type: string
                        type: array
                      removeOnMatch:
                        description: Patterns for the names of headers to remove.
                        items:
                          description: A pattern.
                          properties:
                            type:
                              description: "Default: Exact."
                              enum:
                              - Exact
                              - Prefix
                              - Suffix
                              - RegularExpression
                              type: string
                            value:
                              description: The text or expression.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      set:
                        description: Headers to overwrite.
                        items:
                          description: An HTTP header.
                          properties:
                            name:
                              description: The header's name.
                              type: string
                            value:
                              description: The header's value.
                              type: string
                          required:
                          - name
                          - value
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  withUnderscoresAction:
                    description: "What to do with header names that have an underscore. Default: RejectRequest."
                    enum:
                    - RejectRequest
                    - Allow
                    - DropHeader
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              healthCheck:
                description: A path that the proxy answers itself, for a load balancer's checks.
                properties:
                  path:
                    description: The exact path.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              path:
                description: Path normalisation.
                properties:
                  disableMergeSlashes:
                    description: Keep repeated slashes.
                    type: boolean
                  escapedSlashesAction:
                    description: "What to do with %2F and %5C. Default: UnescapeAndRedirect."
                    enum:
                    - UnescapeAndRedirect
                    - KeepUnchanged
                    - RejectRequest
                    - UnescapeAndForward
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              proxyProtocol:
                description: Expect the PROXY protocol from a load balancer.
                properties:
                  optional:
                    description: Also serve connections that do not use it.
                    type: boolean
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
                description: Timeouts towards clients.
                properties:
                  http:
                    description: For HTTP and HTTPS listeners.
                    properties:
                      idleTimeout:
                        description: "Time that a connection may have no request. Default: 1h."
                        type: string
                      requestHeadersReceivedTimeout:
                        description: Time to receive a request's headers.
                        type: string
                      requestReceivedTimeout:
                        description: Time to receive a whole request.
                        type: string
                      streamIdleTimeout:
                        description: "Time that a request may have no activity. Default: 5m."
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  tcp:
                    description: For connections.
                    properties:
                      connectionInspectionTimeout:
                        description: "Time to send the PROXY header or the TLS hello. Default: 15s."
                        type: string
                      idleTimeout:
                        description: "Time that a TCP or TLS route's connection may carry nothing. Default: 1h."
                        type: string
                      tlsHandshakeTimeout:
                        description: Time to finish the TLS handshake.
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
