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
                  directSourceIP:
                    description: Take the address from the connection.
                    type: object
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
                  connectionLimit:
                    description: "Limits on connections. Default: none."
                    properties:
                      closeDelay:
                        description: How long one past `value` is held before it is closed.
                        type: string
                      maxConnectionDuration:
                        description: The age at which an HTTP connection is ended gracefully.
                        type: string
                      maxRequestsPerConnection:
                        description: The number of requests after which an HTTP connection is ended gracefully.
                        minimum: 0
                        type: integer
                      maxStreamDuration:
                        description: The age at which a request is reset.
                        type: string
                      value:
                        description: How many a listener may have open in each pod.
                        minimum: 1
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  maxAcceptPerSocketEvent:
                    description: "How many connections a thread accepts before it does other work; 0 is all. Default: 1."
                    minimum: 0
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              enableProxyProtocol:
                description: Require the PROXY protocol. `proxyProtocol` takes precedence.
                type: boolean
              grpc:
                description: gRPC settings.
                properties:
                  enableWeb:
                    description: "Translate gRPC-Web on all routes, or on none. Default: on GRPCRoutes."
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              headers:
                description: Header handling.
                properties:
                  disableRateLimitHeaders:
                    description: Rate limits send no `x-ratelimit-` headers, unless a rule asks for them.
                    type: boolean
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
                        description: Headers to add unless they are there.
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
                  enableEnvoyHeaders:
                    description: Add Envoy's `x-envoy-` headers to requests and responses.
                    type: boolean
                  host:
                    description: The Host header.
                    properties:
                      stripTrailingHostDot:
                        description: Remove a dot from its end, before routing.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  lateResponseHeaders:
                    description: Changes made after a route's own, also to the proxy's own responses.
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
                        description: Headers to add unless they are there.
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
                  preserveXRequestID:
                    description: "The older way to write `requestID: PreserveOrGenerate`."
                    type: boolean
                  requestID:
                    description: "What to do about `x-request-id`. Default: Generate."
                    enum:
                    - Generate
                    - PreserveOrGenerate
                    - Preserve
                    - Disable
                    type: string
                  withUnderscoresAction:
                    description: "What to do with header names that have an underscore. Default: RejectRequest."
                    enum:
                    - RejectRequest
                    - Allow
                    - DropHeader
                    type: string
                  xForwardedClientCert:
                    description: The header `x-forwarded-client-cert`.
                    properties:
                      certDetailsToAdd:
                        description: What AppendForward and SanitizeSet add besides the certificate's hash.
                        items:
                          enum:
                          - Subject
                          - Cert
                          - Chain
                          - DNS
                          - URI
                          type: string
                        maxItems: 5
                        type: array
                      mode:
                        description: "Default: Sanitize, which removes it."
                        enum:
                        - Sanitize
                        - ForwardOnly
                        - AppendForward
                        - SanitizeSet
                        - AlwaysForwardOnly
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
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
              http1:
                description: HTTP/1 settings.
                properties:
                  disableSafeMaxConnectionDuration:
                    description: >-
                      At `maxConnectionDuration`, close an idle connection without waiting for one
                      more request.
                    type: boolean
                  enableTrailers:
                    description: Pass trailers on, in both directions.
                    type: boolean
                  http10:
                    description: Serve HTTP/1.0 and HTTP/0.9.
                    properties:
                      useDefaultHost:
                        description: Take a request without a Host to be for the listener's hostname.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  ignoredUpgradeTypes:
                    description: Serve a request for one of these upgrades as a plain one, and not with 403.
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
                  preserveHeaderCase:
                    description: Keep the letter case of header names, in both directions.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              http2:
                description: HTTP/2 settings.
                properties:
                  connectionKeepalive:
                    description: Sends PING frames, and closes a connection that does not answer.
                    properties:
                      idleInterval:
                        description: A connection that has been idle for this long is pinged before its next stream.
                        type: string
                      interval:
                        description: Time between pings.
                        type: string
                      intervalJitter:
                        description: "The most that is added to each interval at random, in percent. Default: 15."
                        maximum: 100
                        minimum: 0
                        type: integer
                      timeout:
                        description: "Time for the answer. Default: 20s."
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  initialConnectionWindowSize:
                    description: "Bytes that the peer may send ahead on one connection. Default: 1Mi."
                    x-kubernetes-int-or-string: true
                  initialStreamWindowSize:
                    description: "Bytes that the peer may send ahead on one stream. Default: 64Ki."
                    x-kubernetes-int-or-string: true
                  maxConcurrentStreams:
                    description: "Streams on one connection. Default: 100 for clients, Envoy's own for backends."
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  onInvalidMessage:
                    description: "What an invalid message ends. Default: TerminateConnection."
                    enum:
                    - TerminateConnection
                    - TerminateStream
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              http3:
                description: Also serve HTTPS listeners over HTTP/3. This adds a UDP port to the Service.
                type: object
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
              scheme:
                description: "Whether `:scheme` is the client's, or that of the backend's connection. Default: Preserve."
                enum:
                - Preserve
                - MatchBackend
                type: string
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
              tcpKeepalive:
                description: Probes idle connections, and closes dead ones. A zero in any field turns it off.
                properties:
                  idleTime:
                    description: "Idle time before the first probe. Default: the node's, usually 2h."
                    type: string
                  interval:
                    description: "Time between probes. Default: the node's, usually 75s."
                    type: string
                  probes:
                    description: "Unanswered probes after which a connection is dead. Default: the node's, usually 9."
                    minimum: 0
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
              tls:
                description: The handshake, on listeners that terminate TLS.
                properties:
                  alpnProtocols:
                    description: "The protocols to offer. Default: h2 and http/1.1 for HTTPS, and none for TLS."
                    items:
                      type: string
                    type: array
                  ciphers:
                    description: "The ciphers for TLS 1.0 to 1.2, under OpenSSL's or IANA's names. Default: Envoy's."
                    items:
                      type: string
                    type: array
                  clientValidation:
                    description: >-
                      Ask clients for certificates. A listener that cannot do as this says takes no
                      connections.
                    properties:
                      allowExpiredCertificate:
                        description: Accept a certificate that has expired.
                        type: boolean
                      caCertificateRefs:
                        description: Secrets or ConfigMaps with a `ca.crt`, or ClusterTrustBundles. At most 8.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      certificateHashes:
                        description: SHA-256 hashes of the certificates to accept, in hexadecimal.
                        items:
                          type: string
                        type: array
                      crl:
                        description: Certificate revocation lists.
                        properties:
                          onlyVerifyLeafCertificate:
                            description: >-
                              Check only the client's own certificate. Otherwise each CA in its chain needs a
                              list.
                            type: boolean
                          refs:
                            description: Secrets or ConfigMaps with a `ca.crl`. At most 8.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      mode:
                        description: "Default: RequireAndVerify. Request and RequireAny accept untrusted certificates."
                        enum:
                        - RequireAndVerify
                        - VerifyIfGiven
                        - RequireAny
                        - Request
                        type: string
                      optional:
                        description: "The older way to write `mode: VerifyIfGiven`."
                        type: boolean
                      spkiHashes:
                        description: SHA-256 hashes of the public keys to accept, in base64.
                        items:
                          type: string
                        type: array
                      subjectAltNames:
                        description: A certificate needs a name that one of these patterns matches.
                        properties:
                          dnsNames:
                            description: For DNS names.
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
                          emailAddresses:
                            description: For email addresses.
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
                          ipAddresses:
                            description: For IP addresses.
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
                          otherNames:
                            description: For names of other types.
                            items:
                              description: A pattern for names of one type.
                              properties:
                                oid:
                                  description: The type, such as 1.3.6.1.4.1.311.20.2.3.
                                  type: string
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
                          uris:
                            description: For URIs.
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
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  ecdhCurves:
                    description: "The groups for key exchange. Default: X25519 and P-256."
                    items:
                      type: string
                    type: array
                  fingerprints:
                    description: The fingerprints to take of a client's hello, for logs and headers.
                    items:
                      enum:
                      - JA3
                      - JA4
                      type: string
                    type: array
                  maxVersion:
                    description: "The newest version to accept. Default: 1.3."
                    enum:
                    - Auto
                    - "1.0"
                    - "1.1"
                    - "1.2"
                    - "1.3"
                    type: string
                  minVersion:
                    description: "The oldest version to accept. Default: 1.2."
                    enum:
                    - Auto
                    - "1.0"
                    - "1.1"
                    - "1.2"
                    - "1.3"
                    type: string
                  session:
                    description: TLS sessions.
                    properties:
                      resumption:
                        description: "How a client may resume a session, which only the same pod knows. Default: not at all."
                        properties:
                          stateful:
                            description: Resume by session ID, up to TLS 1.2.
                            type: object
                          stateless:
                            description: Resume by ticket.
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  signatureAlgorithms:
                    description: "Such as rsa_pss_rsae_sha256. Default: Envoy's."
                    items:
                      type: string
                    type: array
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
