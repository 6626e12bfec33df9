# Generated from the Rust types by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backends.gateway.envoyproxy.io
spec:
  group: gateway.envoyproxy.io
  names:
    categories:
    - envoy-gateway
    kind: Backend
    plural: backends
    shortNames:
    - be
    singular: backend
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A destination that is not a Service. It is off unless the installer turns it on.
        properties:
          spec:
            description: A destination that is not a Service. It is off unless the installer turns it on.
            properties:
              appProtocols:
                description: h2c is HTTP/2; ws and wss are HTTP/1.1 alone.
                items:
                  enum:
                  - gateway.envoyproxy.io/h2c
                  - gateway.envoyproxy.io/ws
                  - gateway.envoyproxy.io/wss
                  type: string
                type: array
              endpoints:
                description: All IP addresses, or all DNS names.
                items:
                  description: Exactly one of fqdn and ip.
                  properties:
                    fqdn:
                      description: A name that the proxy resolves.
                      properties:
                        hostname:
                          maxLength: 253
                          minLength: 1
                          type: string
                        port:
                          maximum: 65535
                          minimum: 0
                          type: integer
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    hostname:
                      description: Its name in health checks, rewritten hosts and SNI.
                      maxLength: 253
                      minLength: 1
                      type: string
                    ip:
                      description: It cannot be a loopback, unspecified or link-local address.
                      properties:
                        address:
                          type: string
                        port:
                          maximum: 65535
                          minimum: 0
                          type: integer
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    unix:
                      description: Refused.
                      properties:
                        path:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    zone:
                      description: For load balancing by zone.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 256
                type: array
              fallback:
                description: >-
                  It gets traffic only while too few endpoints of the rule's other backends are
                  healthy.
                type: boolean
              tls:
                description: TLS to the endpoints. A BackendTLSPolicy's CAs and hostname take precedence.
                properties:
                  alpnProtocols:
                    items:
                      type: string
                    type: array
                  autoSNIFromEndpointHostname:
                    description: Use each endpoint's hostname in place of sni.
                    type: boolean
                  caCertificateRefs:
                    description: ConfigMaps, Secrets or ClusterTrustBundles.
                    items:
                      description: An object in the Backend's namespace.
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 8
                    type: array
                  ciphers:
                    description: For TLS 1.2 and below.
                    items:
                      type: string
                    type: array
                  clientCertificateRef:
                    description: A Secret to present, in place of the Gateway's or the EnvoyProxy's.
                    properties:
                      group:
                        type: string
                      kind:
                        type: string
                      name:
                        type: string
                      namespace:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  ecdhCurves:
                    items:
                      type: string
                    type: array
                  fingerprints:
                    description: Not acted on.
                    items:
                      type: string
                    type: array
                  insecureSkipVerify:
                    description: Take any certificate, whatever a BackendTLSPolicy says.
                    type: boolean
                  maxVersion:
                    description: "Default: the EnvoyProxy's, or 1.3."
                    enum:
                    - Auto
                    - "1.0"
                    - "1.1"
                    - "1.2"
                    - "1.3"
                    type: string
                  minVersion:
                    description: "Default: the EnvoyProxy's, or 1.2."
                    enum:
                    - Auto
                    - "1.0"
                    - "1.1"
                    - "1.2"
                    - "1.3"
                    type: string
                  signatureAlgorithms:
                    items:
                      type: string
                    type: array
                  sni:
                    description: "The name to send, and to find in the certificate. Default: the request's Host."
                    maxLength: 253
                    minLength: 1
                    type: string
                  wellKnownCACertificates:
                    description: System trusts the CAs of the proxy's image.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              type:
                description: >-
                  Endpoints (default), or DynamicResolver, which sends to the request's Host or
                  the connection's SNI.
                enum:
                - Endpoints
                - DynamicResolver
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: Whether it is in force.
            properties:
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
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
