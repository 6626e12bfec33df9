# Generated from the Rust types by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: envoyextensionpolicies.gateway.envoyproxy.io
spec:
  group: gateway.envoyproxy.io
  names:
    categories:
    - envoy-gateway
    kind: EnvoyExtensionPolicy
    plural: envoyextensionpolicies
    shortNames:
    - eep
    singular: envoyextensionpolicy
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
          Services and code that see and change HTTP requests. A field not listed here is
          kept and named in status, and closes the policy's targets.
        properties:
          spec:
            description: >-
              Services and code that see and change HTTP requests. A field not listed here is
              kept and named in status, and closes the policy's targets.
            properties:
              dynamicModule:
                description: Filters from shared libraries, in this order. At most 4.
                items:
                  description: A filter in a module.
                  properties:
                    config:
                      description: The filter gets this as JSON.
                      x-kubernetes-preserve-unknown-fields: true
                    filterName:
                      description: Which of the module's filters it is.
                      type: string
                    name:
                      description: The module's, in the EnvoyProxy's dynamicModules.
                      type: string
                    terminalFilter:
                      description: The filter answers requests itself.
                      type: boolean
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              extProc:
                description: Services that see and change requests and responses, in this order. At most 4.
                items:
                  description: A service that speaks Envoy's external processing protocol.
                  properties:
                    backendRef:
                      description: A Service or a Backend.
                      properties:
                        fallback:
                          description: Call it only while the others are unhealthy.
                          type: boolean
                        group:
                          description: "Default: the core group."
                          type: string
                        kind:
                          description: "Default: Service."
                          type: string
                        name:
                          description: The object's name.
                          type: string
                        namespace:
                          description: Another namespace needs a ReferenceGrant.
                          type: string
                        port:
                          description: A Service's port.
                          maximum: 65535
                          minimum: 0
                          type: integer
                        weight:
                          description: "Its share of the calls. Default: 1."
                          minimum: 0
                          type: integer
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    backendRefs:
                      description: Where it is.
                      items:
                        description: A Service or a Backend.
                        properties:
                          fallback:
                            description: Call it only while the others are unhealthy.
                            type: boolean
                          group:
                            description: "Default: the core group."
                            type: string
                          kind:
                            description: "Default: Service."
                            type: string
                          name:
                            description: The object's name.
                            type: string
                          namespace:
                            description: Another namespace needs a ReferenceGrant.
                            type: string
                          port:
                            description: A Service's port.
                            maximum: 65535
                            minimum: 0
                            type: integer
                          weight:
                            description: "Its share of the calls. Default: 1."
                            minimum: 0
                            type: integer
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    backendSettings:
                      description: How to call it, in a BackendTrafficPolicy's fields.
                      x-kubernetes-preserve-unknown-fields: true
                    failOpen:
                      description: Serve the request if the service fails, or if this entry is not valid.
                      type: boolean
                    messageTimeout:
                      description: "How long to wait for each answer. Default: 200ms."
                      type: string
                    metadata:
                      description: Namespaces of Envoy's dynamic metadata.
                      properties:
                        accessibleNamespaces:
                          description: Those that the service is sent.
                          items:
                            type: string
                          type: array
                        writableNamespaces:
                          description: Those that it may write to.
                          items:
                            type: string
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    processingMode:
                      description: "What it is sent. Default: nothing."
                      properties:
                        allowModeOverride:
                          description: Let the service ask for other parts than these.
                          type: boolean
                        request:
                          description: Send the headers, and what is named here.
                          properties:
                            attributes:
                              description: Envoy's attributes, such as request.path.
                              items:
                                type: string
                              type: array
                            body:
                              description: "How to send the body. Default: not at all."
                              enum:
                              - Streamed
                              - Buffered
                              - BufferedPartial
                              - FullDuplexStreamed
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        response:
                          description: Send the headers, and what is named here.
                          properties:
                            attributes:
                              description: Envoy's attributes, such as request.path.
                              items:
                                type: string
                              type: array
                            body:
                              description: "How to send the body. Default: not at all."
                              enum:
                              - Streamed
                              - Buffered
                              - BufferedPartial
                              - FullDuplexStreamed
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    shadowMode:
                      description: Only tell the service, and wait for no answer.
                      type: boolean
                    statusOnError:
                      description: "The status if it fails, without failOpen. Default: 500."
                      format: int32
                      type: integer
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              lua:
                description: >-
                  Scripts that run in the proxy, in this order. At most 4. The installer has to
                  turn Lua on.
                items:
                  description: It defines envoy_on_request, envoy_on_response or both.
                  properties:
                    filterContext:
                      description: An object, which the script gets from filterContext().
                      x-kubernetes-preserve-unknown-fields: true
                    inline:
                      description: The script.
                      type: string
                    type:
                      description: "Which of the next two fields has the script. Default: Inline."
                      enum:
                      - Inline
                      - ValueRef
                      type: string
                    valueRef:
                      description: >-
                        A ConfigMap in this namespace, with the script under the key lua or as its only
                        value.
                      properties:
                        group:
                          description: The core group.
                          type: string
                        kind:
                          description: ConfigMap.
                          type: string
                        name:
                          description: Its name.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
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
              wasm:
                description: Modules that run in the proxy, in this order. At most 4.
                items:
                  description: A Proxy-Wasm module.
                  properties:
                    code:
                      description: Where the controller downloads it from. It can have 32 MiB.
                      properties:
                        http:
                          description: A file on a web server.
                          properties:
                            sha256:
                              description: The file's digest, in hex.
                              type: string
                            tls:
                              description: Whom to trust in place of the controller's own roots.
                              properties:
                                caCertificateRef:
                                  description: A Secret or, for CAs, also a ConfigMap or a ClusterTrustBundle.
                                  properties:
                                    group:
                                      description: "Default: the core group."
                                      type: string
                                    kind:
                                      description: "Default: Secret."
                                      type: string
                                    name:
                                      description: The object's name.
                                      type: string
                                    namespace:
                                      description: Another namespace needs a ReferenceGrant.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            url:
                              description: An http or https URL.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        image:
                          description: An image with a Wasm layer, or with plugin.wasm in its last layer.
                          properties:
                            pullSecretRef:
                              description: A Secret or, for CAs, also a ConfigMap or a ClusterTrustBundle.
                              properties:
                                group:
                                  description: "Default: the core group."
                                  type: string
                                kind:
                                  description: "Default: Secret."
                                  type: string
                                name:
                                  description: The object's name.
                                  type: string
                                namespace:
                                  description: Another namespace needs a ReferenceGrant.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            sha256:
                              description: The image's digest, in hex.
                              type: string
                            tls:
                              description: Whom to trust in place of the controller's own roots.
                              properties:
                                caCertificateRef:
                                  description: A Secret or, for CAs, also a ConfigMap or a ClusterTrustBundle.
                                  properties:
                                    group:
                                      description: "Default: the core group."
                                      type: string
                                    kind:
                                      description: "Default: Secret."
                                      type: string
                                    name:
                                      description: The object's name.
                                      type: string
                                    namespace:
                                      description: Another namespace needs a ReferenceGrant.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            url:
                              description: REGISTRY/NAME:TAG or REGISTRY/NAME@sha256:DIGEST.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        pullPolicy:
                          description: >-
                            Without a digest, Always downloads it again when this list is edited. That is
                            the default for the tag latest.
                          enum:
                          - IfNotPresent
                          - Always
                          type: string
                        type:
                          description: Which of the next two fields says so.
                          enum:
                          - HTTP
                          - Image
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    config:
                      description: The module gets this as JSON.
                      x-kubernetes-preserve-unknown-fields: true
                    env:
                      description: The module's environment.
                      properties:
                        hostKeys:
                          description: >-
                            The proxy's variables that it gets. Only for a policy in the Gateway's
                            namespace.
                          items:
                            type: string
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    failOpen:
                      description: Serve requests without the module if it cannot be downloaded, started or run.
                      type: boolean
                    name:
                      description: Its name in logs and statistics.
                      type: string
                    rootID:
                      description: Which of the module's root contexts to use.
                      type: string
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
