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
          How the proxy treats backends. Fields not listed here are kept and named in a
          status warning.
        properties:
          spec:
            description: >-
              How the proxy treats backends. Fields not listed here are kept and named in a
              status warning.
            properties:
              admissionControl:
                description: >-
                  Answers 503 to a share of requests while the backend's success rate is low. For
                  HTTP and gRPC routes.
                properties:
                  maxRejectionPercent:
                    description: "The greatest share that is turned away. Default: 80."
                    maximum: 100
                    minimum: 0
                    type: integer
                  minRequestRate:
                    description: "Requests a second below which none is turned away. Default: 0."
                    minimum: 0
                    type: integer
                  minSuccessRate:
                    description: "The percentage of successes below which requests are turned away. Default: 95."
                    maximum: 100
                    minimum: 1
                    type: integer
                  rejectionAggression:
                    description: "The greater, the faster the share grows as the rate falls. Default: 1."
                    minimum: 1
                    type: integer
                  samplingWindow:
                    description: "Time over which the rate is taken, at least 1s. Default: 30s."
                    type: string
                  successCriteria:
                    description: What counts as a success.
                    properties:
                      grpc:
                        description: For gRPC.
                        properties:
                          statusCodes:
                            description: "Default: all that do not point to a failing or overloaded server."
                            items:
                              enum:
                              - Ok
                              - Cancelled
                              - Unknown
                              - InvalidArgument
                              - DeadlineExceeded
                              - NotFound
                              - AlreadyExists
                              - PermissionDenied
                              - ResourceExhausted
                              - FailedPrecondition
                              - Aborted
                              - OutOfRange
                              - Unimplemented
                              - Internal
                              - Unavailable
                              - DataLoss
                              - Unauthenticated
                              type: string
                            type: array
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      http:
                        description: For HTTP.
                        properties:
                          statusCodes:
                            description: "Default: all below 500."
                            items:
                              maximum: 65535
                              minimum: 0
                              type: integer
                            type: array
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              bandwidthLimit:
                description: >-
                  Limits for each proxy pod, and each match and hostname of a rule. It needs one
                  or both.
                properties:
                  request:
                    description: For the bodies of requests.
                    properties:
                      limit:
                        description: At least 1 KiB a second, and rounded down to that unit.
                        properties:
                          unit:
                            description: "Default: Second."
                            enum:
                            - Second
                            - Minute
                            - Hour
                            type: string
                          value:
                            description: Bytes in each unit of time.
                            x-kubernetes-int-or-string: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  response:
                    description: For the bodies of responses.
                    properties:
                      limit:
                        description: At least 1 KiB a second, and rounded down to that unit.
                        properties:
                          unit:
                            description: "Default: Second."
                            enum:
                            - Second
                            - Minute
                            - Hour
                            type: string
                          value:
                            description: Bytes in each unit of time.
                            x-kubernetes-int-or-string: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      responseTrailers:
                        description: >-
                          Tells the client in trailers, such as bandwidth-response-delay-ms, how long it
                          had to wait.
                        properties:
                          prefix:
                            description: It goes before their names, with a hyphen.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              circuitBreaker:
                description: >-
                  Limits for each backend, in each proxy pod. Without this, only retries are
                  limited.
                properties:
                  maxConnections:
                    description: "Open connections. Default: 1024."
                    minimum: 0
                    type: integer
                  maxParallelRequests:
                    description: "Requests in flight. Default: 1024."
                    minimum: 0
                    type: integer
                  maxParallelRetries:
                    description: "Retries in flight. Default: 1024."
                    minimum: 0
                    type: integer
                  maxPendingRequests:
                    description: "Requests that wait for a connection. Default: 1024."
                    minimum: 0
                    type: integer
                  maxRequestsPerConnection:
                    description: "Requests after which a connection is closed. Default: no limit."
                    minimum: 0
                    type: integer
                  perEndpoint:
                    description: Limits for each endpoint.
                    properties:
                      maxConnections:
                        description: "Open connections. Default: 1024."
                        minimum: 0
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  retryBudget:
                    description: >-
                      Limits retries to a share of the requests in flight, in place of
                      maxParallelRetries.
                    properties:
                      minRetryConcurrency:
                        description: "Retries in flight that are always allowed. Default: 3."
                        minimum: 0
                        type: integer
                      percent:
                        description: The share.
                        properties:
                          denominator:
                            description: "The whole. Default: 100."
                            minimum: 1
                            type: integer
                          numerator:
                            description: The part.
                            minimum: 0
                            type: integer
                        required:
                        - numerator
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - percent
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              compression:
                description: The older form of compressor, whose entries need only a type.
                items:
                  description: One encoding.
                  properties:
                    brotli:
                      description: Turns the encoding of this name on. It has no settings.
                      type: object
                    gzip:
                      description: Turns the encoding of this name on. It has no settings.
                      type: object
                    minContentLength:
                      description: "A response with a lesser Content-Length is not compressed. Default and least: 30."
                      x-kubernetes-int-or-string: true
                    type:
                      description: Which one.
                      enum:
                      - Gzip
                      - Brotli
                      - Zstd
                      type: string
                    zstd:
                      description: Turns the encoding of this name on. It has no settings.
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              compressor:
                description: "Encodings for responses, the preferred one first. Each needs its `gzip: {}` or the like."
                items:
                  description: One encoding.
                  properties:
                    brotli:
                      description: Turns the encoding of this name on. It has no settings.
                      type: object
                    gzip:
                      description: Turns the encoding of this name on. It has no settings.
                      type: object
                    minContentLength:
                      description: "A response with a lesser Content-Length is not compressed. Default and least: 30."
                      x-kubernetes-int-or-string: true
                    type:
                      description: Which one.
                      enum:
                      - Gzip
                      - Brotli
                      - Zstd
                      type: string
                    zstd:
                      description: Turns the encoding of this name on. It has no settings.
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              connection:
                description: Connections to backends.
                properties:
                  bufferLimit:
                    description: "Bytes buffered for each connection. Default: 32Ki."
                    x-kubernetes-int-or-string: true
                  preconnect:
                    description: Opens connections before they are needed.
                    properties:
                      perEndpointPercent:
                        description: Connections to each endpoint, in percent of those that its requests need.
                        maximum: 300
                        minimum: 100
                        type: integer
                      predictivePercent:
                        description: The same across endpoints, at most 300. Only for RoundRobin and Random.
                        minimum: 100
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              dns:
                description: For backends that are DNS names.
                properties:
                  dnsRefreshRate:
                    description: "How often a name is resolved again, unless its TTL says. At least 1s. Default: 30s."
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  lookupFamily:
                    description: "Default: by the EnvoyProxy's ipFamily, or IPv4Preferred."
                    enum:
                    - IPv4Preferred
                    - IPv6Preferred
                    - IPv4
                    - IPv6
                    - IPv4AndIPv6
                    type: string
                  respectDnsTtl:
                    description: "Resolve a name again when its TTL ends. Default: true."
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              faultInjection:
                description: Delays and errors on purpose. It needs one or both.
                properties:
                  abort:
                    description: >-
                      Answers requests in place of the backend. It needs exactly one of the two
                      statuses.
                    properties:
                      grpcStatus:
                        description: A gRPC status code.
                        maximum: 16
                        minimum: 0
                        type: integer
                      httpStatus:
                        description: From 200 to 599.
                        maximum: 600
                        minimum: 200
                        type: integer
                      percentage:
                        description: "The percentage of requests, to four decimal places. Default: 100."
                        type: number
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  delay:
                    description: Holds requests back.
                    properties:
                      fixedDelay:
                        description: For how long.
                        type: string
                      percentage:
                        description: "The percentage of requests, to four decimal places. Default: 100."
                        type: number
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              healthCheck:
                description: Keeps traffic from unhealthy endpoints. Not for UDP routes.
                properties:
                  active:
                    description: Asks each endpoint, from each proxy pod.
                    properties:
                      grpc:
                        description: For type GRPC, which calls grpc.health.v1.Health/Check.
                        properties:
                          service:
                            description: "Default: the whole server."
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      healthCheckLog:
                        description: Logs the results of active health checks, as JSON.
                        properties:
                          matches:
                            description: "Failure logs every failed check, and FailureSeriesStart the first in a row. Success logs every passed check, and HealthyTransition only a recovery. Default: everything."
                            items:
                              type: string
                            type: array
                          sinks:
                            description: "Default: /dev/stdout."
                            items:
                              description: Where events are written.
                              properties:
                                file:
                                  description: A file in the container.
                                  properties:
                                    path:
                                      description: Its path, such as /dev/stdout.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type:
                                  description: File.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      healthyThreshold:
                        description: "Successes in a row that make it healthy again. Default: 1."
                        minimum: 1
                        type: integer
                      http:
                        description: For type HTTP.
                        properties:
                          expectedResponse:
                            description: What the first 1024 bytes of the body must contain.
                            properties:
                              binary:
                                description: At most 4096 bytes, in base64.
                                type: string
                              text:
                                description: At most 4096 bytes.
                                type: string
                              type:
                                description: Which of the other fields is set.
                                enum:
                                - Text
                                - Binary
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          expectedStatuses:
                            description: "Default: 200."
                            items:
                              maximum: 65535
                              minimum: 0
                              type: integer
                            type: array
                          hostname:
                            description: "The Host header. Default: a Backend endpoint's hostname, or else the route's."
                            maxLength: 253
                            minLength: 1
                            type: string
                          method:
                            description: "Default: GET."
                            type: string
                          path:
                            description: Required.
                            maxLength: 1024
                            minLength: 1
                            type: string
                          requestBody:
                            description: For POST and PUT.
                            properties:
                              binary:
                                description: At most 4096 bytes, in base64.
                                type: string
                              text:
                                description: At most 4096 bytes.
                                type: string
                              type:
                                description: Which of the other fields is set.
                                enum:
                                - Text
                                - Binary
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          retriableStatuses:
                            description: Statuses that only count towards unhealthyThreshold.
                            items:
                              maximum: 65535
                              minimum: 0
                              type: integer
                            type: array
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      initialJitter:
                        description: The longest random wait before an endpoint's first check, at most 5s.
                        type: string
                      interval:
                        description: "Time between checks, at least 100ms. Default: 3s."
                        type: string
                      overrides:
                        description: Where checks differ from traffic.
                        properties:
                          port:
                            description: "Default: the endpoint's own."
                            maximum: 65535
                            minimum: 1
                            type: integer
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      tcp:
                        description: For type TCP. With no fields, it only connects.
                        properties:
                          receive:
                            description: What the answer must contain.
                            properties:
                              binary:
                                description: At most 4096 bytes, in base64.
                                type: string
                              text:
                                description: At most 4096 bytes.
                                type: string
                              type:
                                description: Which of the other fields is set.
                                enum:
                                - Text
                                - Binary
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          send:
                            description: What is sent.
                            properties:
                              binary:
                                description: At most 4096 bytes, in base64.
                                type: string
                              text:
                                description: At most 4096 bytes.
                                type: string
                              type:
                                description: Which of the other fields is set.
                                enum:
                                - Text
                                - Binary
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      timeout:
                        description: "Time for an answer, at most 10s. Default: 1s."
                        type: string
                      type:
                        description: Required.
                        enum:
                        - HTTP
                        - TCP
                        - GRPC
                        type: string
                      unhealthyThreshold:
                        description: "Failures in a row that make an endpoint unhealthy. An unexpected status does so at once. Default: 3."
                        minimum: 1
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  panicThreshold:
                    description: "With a smaller percentage of healthy endpoints, all get traffic. 0 is never. Default: 50."
                    maximum: 100
                    minimum: 0
                    type: integer
                  passive:
                    description: Ejects an endpoint whose requests or connections fail.
                    properties:
                      alwaysEjectOneEndpoint:
                        description: Eject one endpoint even if that is more than maxEjectionPercent.
                        type: boolean
                      baseEjectionTime:
                        description: "How long the first ejection lasts. Default: 30s."
                        type: string
                      consecutive5XxErrors:
                        description: "5xx responses in a row that eject. Default: 5."
                        minimum: 0
                        type: integer
                      consecutiveGatewayErrors:
                        description: "Responses 502, 503 and 504 in a row that eject. Default: not counted apart."
                        minimum: 0
                        type: integer
                      consecutiveLocalOriginFailures:
                        description: "With splitExternalLocalOriginErrors: such failures in a row that eject. Default: 5."
                        minimum: 0
                        type: integer
                      failurePercentageThreshold:
                        description: "The percentage of failed requests that ejects. Default: none does."
                        maximum: 100
                        minimum: 0
                        type: integer
                      interval:
                        description: "Time between sweeps, which end ejections and compare rates. Default: 3s."
                        type: string
                      maxEjectionPercent:
                        description: "The percentage of endpoints that may be ejected. Default, also for 0: 10."
                        maximum: 100
                        minimum: 0
                        type: integer
                      splitExternalLocalOriginErrors:
                        description: Count failures to connect, resets and timeouts apart from 5xx responses.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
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
              httpUpgrade:
                description: "The protocols that a request may switch to. Default: websocket."
                items:
                  description: One protocol.
                  properties:
                    connect:
                      description: For the type CONNECT.
                      properties:
                        terminate:
                          description: >-
                            The proxy answers the request itself, and passes only the tunnel's bytes to the
                            backend.
                          type: boolean
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type:
                      description: >-
                        Such as websocket or spdy/3.1, in any case. With CONNECT, a rule takes only
                        CONNECT requests.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              loadBalancer:
                description: How an endpoint is picked.
                properties:
                  backendUtilization:
                    description: "For type BackendUtilization: endpoints that report less load get more requests."
                    properties:
                      blackoutPeriod:
                        description: "Time that an endpoint must have been reporting before that counts. Default: 10s."
                        type: string
                      errorUtilizationPenaltyPercent:
                        description: "How much errors count as load. Default: 100."
                        minimum: 0
                        type: integer
                      keepResponseHeaders:
                        description: Pass the headers with the reports on to the client.
                        type: boolean
                      metricNamesForComputingUtilization:
                        description: >-
                          What counts as load if a report has no application_utilization, such as
                          named_metrics.queue.
                        items:
                          type: string
                        type: array
                      outOfBand:
                        description: Fetches reports from each endpoint's OpenRcaService. Needs Envoy 1.39.
                        properties:
                          authority:
                            description: "The call's authority. Default: the endpoint's hostname or address."
                            maxLength: 259
                            minLength: 1
                            type: string
                          port:
                            description: "Default: the endpoint's own."
                            maximum: 65535
                            minimum: 1
                            type: integer
                          reportingPeriod:
                            description: "Time between reports. Default: 10s."
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      weightExpirationPeriod:
                        description: "Time without a report after which the last is forgotten. Default: 3m."
                        type: string
                      weightUpdatePeriod:
                        description: "Time between updates of the weights, at least 100ms. Default: 1s."
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  consistentHash:
                    description: >-
                      For type ConsistentHash. A request that lacks what is hashed goes to any
                      endpoint.
                    properties:
                      cookie:
                        description: For type Cookie.
                        properties:
                          attributes:
                            additionalProperties:
                              type: string
                            description: Of the cookie that is given, such as SameSite.
                            type: object
                          name:
                            description: Its name.
                            type: string
                          ttl:
                            description: >-
                              If set, a client that lacks the cookie is given one for this long. 0s is for
                              its session.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      header:
                        description: For type Header. Headers replaces it.
                        properties:
                          name:
                            description: Its name.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      headers:
                        description: For type Headers.
                        items:
                          properties:
                            name:
                              description: Its name.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      queryParams:
                        description: For type QueryParams.
                        items:
                          properties:
                            name:
                              description: Its name.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      tableSize:
                        description: "A prime, well above the number of endpoints. Default: 65537."
                        maximum: 5000011
                        minimum: 2
                        type: integer
                      type:
                        description: What is hashed. TCP, TLS and UDP routes have only SourceIP.
                        enum:
                        - SourceIP
                        - Header
                        - Headers
                        - Cookie
                        - QueryParams
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  endpointOverride:
                    description: >-
                      Lets a request name one of the backend's endpoints. Any other address is
                      ignored.
                    properties:
                      extractFrom:
                        description: Where to look, in order.
                        items:
                          properties:
                            header:
                              description: A header with IP:PORT, or several of them with commas between.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 10
                        minItems: 1
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  slowStart:
                    description: Raises a new endpoint's share gradually. Not for Random and ConsistentHash.
                    properties:
                      window:
                        description: Time until it has its full share.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type:
                    description: "Default: LeastRequest, which DynamicModule also gives."
                    enum:
                    - LeastRequest
                    - RoundRobin
                    - Random
                    - ConsistentHash
                    - BackendUtilization
                    - DynamicModule
                    type: string
                  zoneAware:
                    description: Splits traffic by the zones of endpoints.
                    properties:
                      preferLocal:
                        description: Keeps traffic in the proxy's zone, as far as that loads endpoints evenly.
                        properties:
                          force:
                            description: Keeps all traffic there, even if that loads endpoints unevenly.
                            properties:
                              minEndpointsInZoneThreshold:
                                description: "With fewer endpoints in the zone, it does not. Default: 1."
                                minimum: 0
                                type: integer
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          minEndpointsThreshold:
                            description: "With fewer endpoints in all, zones are ignored. Default: 6."
                            minimum: 0
                            type: integer
                          percentageEnabled:
                            description: "The percentage of requests that it applies to. Default: 100."
                            maximum: 100
                            minimum: 0
                            type: integer
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      weightedZones:
                        description: A zone that is not listed weighs 1. Ignored beside preferLocal.
                        items:
                          properties:
                            weight:
                              description: Its share, against the other zones' weights. 0 is none.
                              minimum: 0
                              type: integer
                            zone:
                              description: As in the label topology.kubernetes.io/zone.
                              type: string
                          required:
                          - zone
                          - weight
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              mergeType:
                description: "On a route's policy: StrategicMerge or JSONMerge fills unset fields from the Gateway's policy."
                type: string
              proxyProtocol:
                description: Starts each connection with a PROXY header, which names the client.
                properties:
                  version:
                    description: V1 is text, and V2 binary.
                    enum:
                    - V1
                    - V2
                    type: string
                required:
                - version
                type: object
                x-kubernetes-preserve-unknown-fields: true
              rateLimit:
                description: A request that is over any limit gets 429.
                properties:
                  global:
                    description: Counted by the rate limit service, for all pods together.
                    properties:
                      rules:
                        description: A request counts against each that it matches.
                        items:
                          description: >-
                            A limit for some requests. Each listener and each rule of a route has a count
                            of its own.
                          properties:
                            clientSelectors:
                              description: >-
                                A request has to match all. Without any, a global rule counts all requests, and
                                a local one those that no other rule matches.
                              items:
                                description: A request has to match all of its parts.
                                properties:
                                  headers:
                                    description: It has all of these.
                                    items:
                                      description: A header or a query parameter.
                                      properties:
                                        invert:
                                          description: Match the requests that do not have it.
                                          type: boolean
                                        name:
                                          description: Its name.
                                          type: string
                                        type:
                                          description: "With Distinct, each value is counted apart. Default: Exact."
                                          enum:
                                          - Exact
                                          - RegularExpression
                                          - Distinct
                                          type: string
                                        value:
                                          description: The text or expression.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  methods:
                                    description: It has any of these.
                                    items:
                                      description: An HTTP method.
                                      properties:
                                        invert:
                                          description: Match all other methods.
                                          type: boolean
                                        value:
                                          description: Such as GET.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  path:
                                    description: A request's path, without its query.
                                    properties:
                                      invert:
                                        description: Match all other paths.
                                        type: boolean
                                      type:
                                        description: "Default: PathPrefix."
                                        enum:
                                        - PathPrefix
                                        - Exact
                                        - RegularExpression
                                        type: string
                                      value:
                                        description: "Default: /."
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  queryParams:
                                    description: It has all of these.
                                    items:
                                      description: A header or a query parameter.
                                      properties:
                                        invert:
                                          description: Match the requests that do not have it.
                                          type: boolean
                                        name:
                                          description: Its name.
                                          type: string
                                        type:
                                          description: "With Distinct, each value is counted apart. Default: Exact."
                                          enum:
                                          - Exact
                                          - RegularExpression
                                          - Distinct
                                          type: string
                                        value:
                                          description: The text or expression.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  sourceCIDR:
                                    description: The client's address.
                                    properties:
                                      invert:
                                        description: Match all other addresses.
                                        type: boolean
                                      type:
                                        description: "With Distinct, each address is counted apart. Default: Exact."
                                        enum:
                                        - Exact
                                        - Distinct
                                        type: string
                                      value:
                                        description: A CIDR.
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            cost:
                              description: How much a request counts.
                              properties:
                                request:
                                  description: "When it comes. Default: 1."
                                  properties:
                                    from:
                                      description: Which of the other two fields has it.
                                      enum:
                                      - Number
                                      - Metadata
                                      type: string
                                    metadata:
                                      description: A value in a request's dynamic metadata.
                                      properties:
                                        key:
                                          description: The key in that.
                                          type: string
                                        namespace:
                                          description: Mostly the name of the filter that has set it.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    number:
                                      description: The number.
                                      minimum: 0
                                      type: integer
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                response:
                                  description: "For a global rule: when its response has ended. Default: nothing."
                                  properties:
                                    from:
                                      description: Which of the other two fields has it.
                                      enum:
                                      - Number
                                      - Metadata
                                      type: string
                                    metadata:
                                      description: A value in a request's dynamic metadata.
                                      properties:
                                        key:
                                          description: The key in that.
                                          type: string
                                        namespace:
                                          description: Mostly the name of the filter that has set it.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    number:
                                      description: The number.
                                      minimum: 0
                                      type: integer
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            limit:
                              description: So many requests in a unit of time.
                              properties:
                                fromMetadata:
                                  description: "For a global rule: where a request's metadata may have another limit."
                                  properties:
                                    key:
                                      description: The key in that.
                                      type: string
                                    namespace:
                                      description: Mostly the name of the filter that has set it.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                requests:
                                  description: How many.
                                  minimum: 0
                                  type: integer
                                unit:
                                  description: In what time.
                                  enum:
                                  - Second
                                  - Minute
                                  - Hour
                                  - Day
                                  - Week
                                  - Month
                                  - Year
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            shadowMode:
                              description: Count, but refuse nothing.
                              type: boolean
                            shared:
                              description: "For a global rule: all of the policy's routes have one count."
                              type: boolean
                            xRateLimitHeaders:
                              description: "Whether responses tell of the limit. Default: as the listener has it."
                              enum:
                              - DraftVersion03
                              - "Off"
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  local:
                    description: Counted by each pod of the proxy.
                    properties:
                      rules:
                        description: A request counts against each that it matches.
                        items:
                          description: >-
                            A limit for some requests. Each listener and each rule of a route has a count
                            of its own.
                          properties:
                            clientSelectors:
                              description: >-
                                A request has to match all. Without any, a global rule counts all requests, and
                                a local one those that no other rule matches.
                              items:
                                description: A request has to match all of its parts.
                                properties:
                                  headers:
                                    description: It has all of these.
                                    items:
                                      description: A header or a query parameter.
                                      properties:
                                        invert:
                                          description: Match the requests that do not have it.
                                          type: boolean
                                        name:
                                          description: Its name.
                                          type: string
                                        type:
                                          description: "With Distinct, each value is counted apart. Default: Exact."
                                          enum:
                                          - Exact
                                          - RegularExpression
                                          - Distinct
                                          type: string
                                        value:
                                          description: The text or expression.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  methods:
                                    description: It has any of these.
                                    items:
                                      description: An HTTP method.
                                      properties:
                                        invert:
                                          description: Match all other methods.
                                          type: boolean
                                        value:
                                          description: Such as GET.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  path:
                                    description: A request's path, without its query.
                                    properties:
                                      invert:
                                        description: Match all other paths.
                                        type: boolean
                                      type:
                                        description: "Default: PathPrefix."
                                        enum:
                                        - PathPrefix
                                        - Exact
                                        - RegularExpression
                                        type: string
                                      value:
                                        description: "Default: /."
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  queryParams:
                                    description: It has all of these.
                                    items:
                                      description: A header or a query parameter.
                                      properties:
                                        invert:
                                          description: Match the requests that do not have it.
                                          type: boolean
                                        name:
                                          description: Its name.
                                          type: string
                                        type:
                                          description: "With Distinct, each value is counted apart. Default: Exact."
                                          enum:
                                          - Exact
                                          - RegularExpression
                                          - Distinct
                                          type: string
                                        value:
                                          description: The text or expression.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  sourceCIDR:
                                    description: The client's address.
                                    properties:
                                      invert:
                                        description: Match all other addresses.
                                        type: boolean
                                      type:
                                        description: "With Distinct, each address is counted apart. Default: Exact."
                                        enum:
                                        - Exact
                                        - Distinct
                                        type: string
                                      value:
                                        description: A CIDR.
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            cost:
                              description: How much a request counts.
                              properties:
                                request:
                                  description: "When it comes. Default: 1."
                                  properties:
                                    from:
                                      description: Which of the other two fields has it.
                                      enum:
                                      - Number
                                      - Metadata
                                      type: string
                                    metadata:
                                      description: A value in a request's dynamic metadata.
                                      properties:
                                        key:
                                          description: The key in that.
                                          type: string
                                        namespace:
                                          description: Mostly the name of the filter that has set it.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    number:
                                      description: The number.
                                      minimum: 0
                                      type: integer
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                response:
                                  description: "For a global rule: when its response has ended. Default: nothing."
                                  properties:
                                    from:
                                      description: Which of the other two fields has it.
                                      enum:
                                      - Number
                                      - Metadata
                                      type: string
                                    metadata:
                                      description: A value in a request's dynamic metadata.
                                      properties:
                                        key:
                                          description: The key in that.
                                          type: string
                                        namespace:
                                          description: Mostly the name of the filter that has set it.
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    number:
                                      description: The number.
                                      minimum: 0
                                      type: integer
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            limit:
                              description: So many requests in a unit of time.
                              properties:
                                fromMetadata:
                                  description: "For a global rule: where a request's metadata may have another limit."
                                  properties:
                                    key:
                                      description: The key in that.
                                      type: string
                                    namespace:
                                      description: Mostly the name of the filter that has set it.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                requests:
                                  description: How many.
                                  minimum: 0
                                  type: integer
                                unit:
                                  description: In what time.
                                  enum:
                                  - Second
                                  - Minute
                                  - Hour
                                  - Day
                                  - Week
                                  - Month
                                  - Year
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            shadowMode:
                              description: Count, but refuse nothing.
                              type: boolean
                            shared:
                              description: "For a global rule: all of the policy's routes have one count."
                              type: boolean
                            xRateLimitHeaders:
                              description: "Whether responses tell of the limit. Default: as the listener has it."
                              enum:
                              - DraftVersion03
                              - "Off"
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type:
                    description: "Not needed: both local and global apply if they are set."
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              requestBuffer:
                description: Receives each request whole before passing it on. It turns WebSockets off.
                properties:
                  limit:
                    description: A request with a larger body gets 413.
                    x-kubernetes-int-or-string: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              responseOverride:
                description: Responses to replace. The first that matches wins.
                items:
                  description: It needs exactly one of response and redirect.
                  properties:
                    match:
                      description: It needs one or both lists, and a response must suit each that it has.
                      properties:
                        responseHeaders:
                          description: All of them.
                          items:
                            description: A header of the response.
                            properties:
                              name:
                                description: In any case.
                                type: string
                              value:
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
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 16
                          type: array
                        statusCodes:
                          description: Any of them.
                          items:
                            description: One status, or a range.
                            properties:
                              range:
                                description: Status codes.
                                properties:
                                  end:
                                    description: The last.
                                    minimum: 0
                                    type: integer
                                  start:
                                    description: The first.
                                    minimum: 0
                                    type: integer
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type:
                                description: "Which of the other two fields counts. Default: Value."
                                enum:
                                - Value
                                - Range
                                type: string
                              value:
                                description: A status code.
                                minimum: 0
                                type: integer
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 50
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    redirect:
                      description: >-
                        Another URL. It needs a hostname or a path, and the rest stays as in the
                        request.
                      properties:
                        hostname:
                          description: The host.
                          type: string
                        path:
                          description: The path.
                          properties:
                            replaceFullPath:
                              description: The whole path, and perhaps a query.
                              type: string
                            type:
                              description: Must be ReplaceFullPath.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        port:
                          description: The port.
                          maximum: 65535
                          minimum: 1
                          type: integer
                        scheme:
                          description: http or https.
                          type: string
                        statusCode:
                          description: "301 or 302. Default: 302."
                          minimum: 0
                          type: integer
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    response:
                      description: "It replaces the whole response: no header or body of the original stays."
                      properties:
                        body:
                          description: "Default: none."
                          properties:
                            inline:
                              description: The text.
                              type: string
                            type:
                              description: "Which of the other two fields has it. Default: Inline."
                              enum:
                              - Inline
                              - ValueRef
                              type: string
                            valueRef:
                              description: >-
                                A ConfigMap in this namespace, with the text under `response.body` or as its
                                only value.
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        contentType:
                          description: "The Content-Type. Default: text/plain, if there is a body."
                          type: string
                        header:
                          description: The response's headers.
                          properties:
                            add:
                              description: Each is added.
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
                              maxItems: 16
                              type: array
                            remove:
                              description: Must be empty.
                              items:
                                type: string
                              type: array
                            set:
                              description: Each replaces those of its name.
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
                              maxItems: 16
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        statusCode:
                          description: "Default: the original's."
                          minimum: 0
                          type: integer
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    source:
                      description: "Whose responses: the proxy's own (Local), a backend's, or both. Default: All."
                      enum:
                      - All
                      - Local
                      - Backend
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              retry:
                description: Retries. A rule's own `retry` takes precedence.
                properties:
                  numAttemptsPerPriority:
                    description: "After this many attempts, the next goes to a fallback Backend. Default: only unhealthy backends are passed over."
                    format: int32
                    type: integer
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
              routingType:
                description: "Endpoint sends to pods; Service sends to the cluster IP. Default: the EnvoyProxy's."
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
              telemetry:
                description: Tracing and statistics of the targets' routes.
                properties:
                  metrics:
                    description: Statistics.
                    properties:
                      routeStatName:
                        description: >-
                          Counts each route's requests under this name, which may hold %ROUTE_KIND%,
                          %ROUTE_NAMESPACE%, %ROUTE_NAME% and %ROUTE_RULE_NAME%.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  tracing:
                    description: >-
                      It replaces the EnvoyProxy's sampling, and adds to its tags. The provider is
                      the EnvoyProxy's.
                    properties:
                      clientSamplingFraction:
                        description: "The share of requests with x-client-trace-id to trace. Default: none."
                        properties:
                          denominator:
                            description: "The whole. Default: 100."
                            minimum: 1
                            type: integer
                          numerator:
                            description: The part.
                            minimum: 0
                            type: integer
                        required:
                        - numerator
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      customTags:
                        additionalProperties:
                          description: One tag.
                          properties:
                            environment:
                              description: An environment variable.
                              properties:
                                defaultValue:
                                  description: The value when it is absent.
                                  type: string
                                name:
                                  description: Its name.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            literal:
                              description: Fixed text.
                              properties:
                                value:
                                  description: The text.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            requestHeader:
                              description: A request header.
                              properties:
                                defaultValue:
                                  description: The value when it is absent.
                                  type: string
                                name:
                                  description: Its name.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type:
                              description: "Default: Literal."
                              enum:
                              - Literal
                              - Environment
                              - RequestHeader
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        description: Span tags from a literal or a header. One from the environment is left out.
                        type: object
                      overallSamplingFraction:
                        description: A cap over all reasons to trace.
                        properties:
                          denominator:
                            description: "The whole. Default: 100."
                            minimum: 1
                            type: integer
                          numerator:
                            description: The part.
                            minimum: 0
                            type: integer
                        required:
                        - numerator
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      samplingFraction:
                        description: "The share of requests to trace. Default: all."
                        properties:
                          denominator:
                            description: "The whole. Default: 100."
                            minimum: 1
                            type: integer
                          numerator:
                            description: The part.
                            minimum: 0
                            type: integer
                        required:
                        - numerator
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spanName:
                        description: "Span names. Default: the EnvoyProxy's."
                        properties:
                          client:
                            description: For the span of the client's request.
                            type: string
                          server:
                            description: For the span towards the backend.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      tags:
                        additionalProperties:
                          type: string
                        description: Span tags. They win over customTags.
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
                        description: "Time that a request may have no activity. Default: the listener's, or 5m, or a longer request timeout."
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
              useClientProtocol:
                description: Speak to the backend in the version of HTTP that the client used.
                type: boolean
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
