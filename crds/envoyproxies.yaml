# Generated from the Rust types by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: envoyproxies.gateway.envoyproxy.io
spec:
  group: gateway.envoyproxy.io
  names:
    categories:
    - envoy-gateway
    kind: EnvoyProxy
    plural: envoyproxies
    shortNames:
    - eproxy
    singular: envoyproxy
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
          The shape of the Envoy proxy of each Gateway that refers to this object,
          directly or through its class.
        properties:
          spec:
            description: >-
              The shape of the Envoy proxy of each Gateway that refers to this object,
              directly or through its class.
            properties:
              backendTLS:
                description: >-
                  For TLS to backends. A Backend's own fields, and the Gateway's client
                  certificate, take precedence.
                properties:
                  alpnProtocols:
                    items:
                      type: string
                    type: array
                  ciphers:
                    items:
                      type: string
                    type: array
                  clientCertificateRef:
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
                  ecdhCurves:
                    items:
                      type: string
                    type: array
                  fingerprints:
                    description: "Not acted on: use a ClientTrafficPolicy's tls.fingerprints."
                    items:
                      type: string
                    type: array
                  maxVersion:
                    type: string
                  minVersion:
                    type: string
                  signatureAlgorithms:
                    items:
                      type: string
                    type: array
                type: object
              bootstrap:
                description: Changes to Envoy's bootstrap. Any change rolls the pods.
                properties:
                  jsonPatches:
                    description: Operations, for JSONPatch.
                    items:
                      description: One RFC 6902 operation.
                      properties:
                        from:
                          description: The source, for move and copy.
                          type: string
                        jsonPath:
                          description: An RFC 9535 query.
                          type: string
                        op:
                          description: add, remove, replace, move, copy or test.
                          enum:
                          - add
                          - remove
                          - replace
                          - move
                          - copy
                          - test
                          type: string
                        path:
                          description: A JSON pointer; relative to each match of `jsonPath`, if that is set.
                          type: string
                        value:
                          description: The value, for add, replace and test.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    type: array
                  type:
                    description: "Default: Replace."
                    enum:
                    - Replace
                    - Merge
                    - JSONPatch
                    type: string
                  value:
                    description: YAML, for Merge and Replace.
                    type: string
                type: object
              concurrency:
                description: "Envoy's worker threads. Default: one for each CPU that the container may use."
                format: int32
                type: integer
              dynamicModules:
                description: The modules that an EnvoyExtensionPolicy may load.
                items:
                  description: A shared library with HTTP filters.
                  properties:
                    doNotClose:
                      description: Keep it loaded when no policy uses it any more.
                      type: boolean
                    loadGlobally:
                      description: Let other libraries use its symbols.
                      type: boolean
                    name:
                      description: What policies call it.
                      type: string
                    source:
                      description: Where it is.
                      properties:
                        local:
                          description: A file in the proxy's container.
                          properties:
                            path:
                              description: Its absolute path.
                              type: string
                          type: object
                        remote:
                          description: A file that the controller downloads.
                          properties:
                            sha256:
                              description: The file's digest, in hex.
                              type: string
                            url:
                              description: An http or https URL.
                              type: string
                          type: object
                        type:
                          description: Local, the default, or Remote.
                          type: string
                      type: object
                  type: object
                type: array
              extraArgs:
                description: Further arguments for Envoy.
                items:
                  type: string
                type: array
              filterOrder:
                description: Changes to the order of HTTP filters, which apply one after another.
                items:
                  description: Moves all HTTP filters of one type.
                  properties:
                    after:
                      description: It then runs just after this type.
                      type: string
                    before:
                      description: It then runs just before this type.
                      type: string
                    name:
                      description: The type to move, such as envoy.filters.http.lua.
                      type: string
                  type: object
                type: array
              geoIP:
                description: >-
                  The databases for a SecurityPolicy's clientIPGeoLocations. Each must be a file
                  in the proxy's container.
                properties:
                  provider:
                    properties:
                      maxMind:
                        properties:
                          anonymousIpDbSource:
                            properties:
                              local:
                                description: A file in the proxy's container.
                                properties:
                                  path:
                                    description: Its absolute path.
                                    type: string
                                type: object
                            type: object
                          asnDbSource:
                            properties:
                              local:
                                description: A file in the proxy's container.
                                properties:
                                  path:
                                    description: Its absolute path.
                                    type: string
                                type: object
                            type: object
                          cityDbSource:
                            properties:
                              local:
                                description: A file in the proxy's container.
                                properties:
                                  path:
                                    description: Its absolute path.
                                    type: string
                                type: object
                            type: object
                          countryDbSource:
                            properties:
                              local:
                                description: A file in the proxy's container.
                                properties:
                                  path:
                                    description: Its absolute path.
                                    type: string
                                type: object
                            type: object
                          ispDbSource:
                            properties:
                              local:
                                description: A file in the proxy's container.
                                properties:
                                  path:
                                    description: Its absolute path.
                                    type: string
                                type: object
                            type: object
                        type: object
                      type:
                        type: string
                    type: object
                type: object
              ipFamily:
                description: "The address families of listeners and of the Service. Default: the cluster's primary one."
                enum:
                - IPv4
                - IPv6
                - DualStack
                type: string
              logging:
                description: Envoy's own log.
                properties:
                  level:
                    additionalProperties:
                      enum:
                      - trace
                      - debug
                      - info
                      - warn
                      - error
                      - critical
                      - "off"
                      type: string
                    description: The level for each of Envoy's components, and for `default` (warn).
                    type: object
                type: object
              lua:
                description: What an EnvoyExtensionPolicy's scripts may do.
                properties:
                  strictValidation:
                    description: What a restricted script may use.
                    properties:
                      allowedEnvVars:
                        description: Environment variables, by their names.
                        items:
                          type: string
                        type: array
                      allowedPaths:
                        description: Files and folders, by their absolute paths.
                        items:
                          type: string
                        type: array
                    type: object
                  validationType:
                    description: >-
                      Strict, the default, restricts scripts as they run. The others leave them all
                      of Lua.
                    enum:
                    - Strict
                    - InsecureSyntax
                    - Disabled
                    type: string
                type: object
              luaValidation:
                description: An older name for lua.validationType.
                enum:
                - Strict
                - InsecureSyntax
                - Disabled
                type: string
              mergeBackends:
                description: >-
                  With Envoy Gateway compatibility, routes share the cluster of a Service;
                  without it they always do. A selector limits that to the Services with these labels.
                properties:
                  selector:
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                type: object
              mergeGateways:
                description: "On a GatewayClass's EnvoyProxy: one fleet, in the controller's namespace, serves all its Gateways."
                type: boolean
              mergeType:
                description: "On a Gateway's EnvoyProxy: how it combines with the class's. Default: Replace."
                enum:
                - Replace
                - StrategicMerge
                - JSONMerge
                type: string
              preserveRouteOrder:
                description: Match rules in the order written instead of by Gateway API's precedence.
                type: boolean
              provider:
                description: Where the proxy runs.
                properties:
                  host:
                    description: Not acted on.
                    properties:
                      envoyVersion:
                        type: string
                    type: object
                  kubernetes:
                    description: The generated Kubernetes objects.
                    properties:
                      envoyDaemonSet:
                        description: Run the proxy as a DaemonSet. Excludes envoyDeployment and envoyHpa.
                        properties:
                          container:
                            description: The `envoy` container.
                            properties:
                              env:
                                description: Environment variables. One with the name of a built-in variable replaces it.
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                    valueFrom:
                                      properties:
                                        configMapKeyRef:
                                          properties:
                                            key:
                                              type: string
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          type: object
                                        fieldRef:
                                          properties:
                                            apiVersion:
                                              type: string
                                            fieldPath:
                                              type: string
                                          type: object
                                        fileKeyRef:
                                          properties:
                                            key:
                                              type: string
                                            optional:
                                              type: boolean
                                            path:
                                              type: string
                                            volumeName:
                                              type: string
                                          type: object
                                        resourceFieldRef:
                                          properties:
                                            containerName:
                                              type: string
                                            divisor:
                                              x-kubernetes-int-or-string: true
                                            resource:
                                              type: string
                                          type: object
                                        secretKeyRef:
                                          properties:
                                            key:
                                              type: string
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          type: object
                                      type: object
                                  type: object
                                type: array
                              image:
                                description: The image. Excludes imageRepository.
                                type: string
                              imageRepository:
                                description: An image without a tag; it gets the default image's.
                                type: string
                              resources:
                                description: "Replaces the default: requests of 100m and 512Mi."
                                properties:
                                  claims:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        request:
                                          type: string
                                      type: object
                                    type: array
                                  limits:
                                    additionalProperties:
                                      x-kubernetes-int-or-string: true
                                    type: object
                                  requests:
                                    additionalProperties:
                                      x-kubernetes-int-or-string: true
                                    type: object
                                type: object
                              securityContext:
                                description: Replaces the default, which meets the restricted Pod Security level.
                                properties:
                                  allowPrivilegeEscalation:
                                    type: boolean
                                  appArmorProfile:
                                    properties:
                                      localhostProfile:
                                        type: string
                                      type:
                                        type: string
                                    type: object
                                  capabilities:
                                    properties:
                                      add:
                                        items:
                                          type: string
                                        type: array
                                      drop:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  privileged:
                                    type: boolean
                                  procMount:
                                    type: string
                                  readOnlyRootFilesystem:
                                    type: boolean
                                  runAsGroup:
                                    format: int64
                                    type: integer
                                  runAsNonRoot:
                                    type: boolean
                                  runAsUser:
                                    format: int64
                                    type: integer
                                  seLinuxOptions:
                                    properties:
                                      level:
                                        type: string
                                      role:
                                        type: string
                                      type:
                                        type: string
                                      user:
                                        type: string
                                    type: object
                                  seccompProfile:
                                    properties:
                                      localhostProfile:
                                        type: string
                                      type:
                                        type: string
                                    type: object
                                  windowsOptions:
                                    properties:
                                      gmsaCredentialSpec:
                                        type: string
                                      gmsaCredentialSpecName:
                                        type: string
                                      hostProcess:
                                        type: boolean
                                      runAsUserName:
                                        type: string
                                    type: object
                                type: object
                              volumeMounts:
                                description: Volume mounts.
                                items:
                                  properties:
                                    bindMountOptions:
                                      items:
                                        type: string
                                      type: array
                                    mountPath:
                                      type: string
                                    mountPropagation:
                                      type: string
                                    name:
                                      type: string
                                    readOnly:
                                      type: boolean
                                    recursiveReadOnly:
                                      type: string
                                    subPath:
                                      type: string
                                    subPathExpr:
                                      type: string
                                  type: object
                                type: array
                            type: object
                          name:
                            description: Its name. The old one is removed when the new one is ready.
                            type: string
                          patch:
                            description: >-
                              A last change to the whole object. Kind, namespace, owner and identity labels
                              stay Gatewright's.
                            properties:
                              type:
                                description: StrategicMerge (default) or JSONMerge.
                                type: string
                              value:
                                description: The patch.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          pod:
                            description: The proxy's pods.
                            properties:
                              affinity:
                                description: Scheduling affinity.
                                properties:
                                  nodeAffinity:
                                    properties:
                                      preferredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          properties:
                                            preference:
                                              properties:
                                                matchExpressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchFields:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                              type: object
                                            weight:
                                              format: int32
                                              type: integer
                                          type: object
                                        type: array
                                      requiredDuringSchedulingIgnoredDuringExecution:
                                        properties:
                                          nodeSelectorTerms:
                                            items:
                                              properties:
                                                matchExpressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchFields:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                              type: object
                                            type: array
                                        type: object
                                    type: object
                                  podAffinity:
                                    properties:
                                      preferredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          properties:
                                            podAffinityTerm:
                                              properties:
                                                labelSelector:
                                                  properties:
                                                    matchExpressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    matchLabels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                  type: object
                                                matchLabelKeys:
                                                  items:
                                                    type: string
                                                  type: array
                                                mismatchLabelKeys:
                                                  items:
                                                    type: string
                                                  type: array
                                                namespaceSelector:
                                                  properties:
                                                    matchExpressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    matchLabels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                  type: object
                                                namespaces:
                                                  items:
                                                    type: string
                                                  type: array
                                                topologyKey:
                                                  type: string
                                              type: object
                                            weight:
                                              format: int32
                                              type: integer
                                          type: object
                                        type: array
                                      requiredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          properties:
                                            labelSelector:
                                              properties:
                                                matchExpressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchLabels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                              type: object
                                            matchLabelKeys:
                                              items:
                                                type: string
                                              type: array
                                            mismatchLabelKeys:
                                              items:
                                                type: string
                                              type: array
                                            namespaceSelector:
                                              properties:
                                                matchExpressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchLabels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                              type: object
                                            namespaces:
                                              items:
                                                type: string
                                              type: array
                                            topologyKey:
                                              type: string
                                          type: object
                                        type: array
                                    type: object
                                  podAntiAffinity:
                                    properties:
                                      preferredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          properties:
                                            podAffinityTerm:
                                              properties:
                                                labelSelector:
                                                  properties:
                                                    matchExpressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    matchLabels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                  type: object
                                                matchLabelKeys:
                                                  items:
                                                    type: string
                                                  type: array
                                                mismatchLabelKeys:
                                                  items:
                                                    type: string
                                                  type: array
                                                namespaceSelector:
                                                  properties:
                                                    matchExpressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    matchLabels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                  type: object
                                                namespaces:
                                                  items:
                                                    type: string
                                                  type: array
                                                topologyKey:
                                                  type: string
                                              type: object
                                            weight:
                                              format: int32
                                              type: integer
                                          type: object
                                        type: array
                                      requiredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          properties:
                                            labelSelector:
                                              properties:
                                                matchExpressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchLabels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                              type: object
                                            matchLabelKeys:
                                              items:
                                                type: string
                                              type: array
                                            mismatchLabelKeys:
                                              items:
                                                type: string
                                              type: array
                                            namespaceSelector:
                                              properties:
                                                matchExpressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchLabels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                              type: object
                                            namespaces:
                                              items:
                                                type: string
                                              type: array
                                            topologyKey:
                                              type: string
                                          type: object
                                        type: array
                                    type: object
                                type: object
                              annotations:
                                additionalProperties:
                                  type: string
                                description: Pod annotations.
                                type: object
                              imagePullSecrets:
                                description: Secrets for pulling images.
                                items:
                                  properties:
                                    name:
                                      type: string
                                  type: object
                                type: array
                              labels:
                                additionalProperties:
                                  type: string
                                description: >-
                                  Pod labels. They join the selector, so a change recreates the workload, without
                                  losing requests.
                                type: object
                              nodeSelector:
                                additionalProperties:
                                  type: string
                                description: Labels that a node must have.
                                type: object
                              priorityClassName:
                                description: The pods' PriorityClass.
                                type: string
                              securityContext:
                                description: The pod's security context.
                                properties:
                                  appArmorProfile:
                                    properties:
                                      localhostProfile:
                                        type: string
                                      type:
                                        type: string
                                    type: object
                                  fsGroup:
                                    format: int64
                                    type: integer
                                  fsGroupChangePolicy:
                                    type: string
                                  runAsGroup:
                                    format: int64
                                    type: integer
                                  runAsNonRoot:
                                    type: boolean
                                  runAsUser:
                                    format: int64
                                    type: integer
                                  seLinuxChangePolicy:
                                    type: string
                                  seLinuxOptions:
                                    properties:
                                      level:
                                        type: string
                                      role:
                                        type: string
                                      type:
                                        type: string
                                      user:
                                        type: string
                                    type: object
                                  seccompProfile:
                                    properties:
                                      localhostProfile:
                                        type: string
                                      type:
                                        type: string
                                    type: object
                                  supplementalGroups:
                                    items:
                                      format: int64
                                      type: integer
                                    type: array
                                  supplementalGroupsPolicy:
                                    type: string
                                  sysctls:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                      type: object
                                    type: array
                                  windowsOptions:
                                    properties:
                                      gmsaCredentialSpec:
                                        type: string
                                      gmsaCredentialSpecName:
                                        type: string
                                      hostProcess:
                                        type: boolean
                                      runAsUserName:
                                        type: string
                                    type: object
                                type: object
                              tolerations:
                                description: Tolerations.
                                items:
                                  properties:
                                    effect:
                                      type: string
                                    key:
                                      type: string
                                    operator:
                                      type: string
                                    tolerationSeconds:
                                      format: int64
                                      type: integer
                                    value:
                                      type: string
                                  type: object
                                type: array
                              topologySpreadConstraints:
                                description: How pods spread over the cluster.
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    maxSkew:
                                      format: int32
                                      type: integer
                                    minDomains:
                                      format: int32
                                      type: integer
                                    nodeAffinityPolicy:
                                      type: string
                                    nodeTaintsPolicy:
                                      type: string
                                    topologyKey:
                                      type: string
                                    whenUnsatisfiable:
                                      type: string
                                  type: object
                                type: array
                              volumes:
                                description: Volumes. One with the name of a built-in volume replaces it.
                                items:
                                  properties:
                                    awsElasticBlockStore:
                                      properties:
                                        fsType:
                                          type: string
                                        partition:
                                          format: int32
                                          type: integer
                                        readOnly:
                                          type: boolean
                                        volumeID:
                                          type: string
                                      type: object
                                    azureDisk:
                                      properties:
                                        cachingMode:
                                          type: string
                                        diskName:
                                          type: string
                                        diskURI:
                                          type: string
                                        fsType:
                                          type: string
                                        kind:
                                          type: string
                                        readOnly:
                                          type: boolean
                                      type: object
                                    azureFile:
                                      properties:
                                        readOnly:
                                          type: boolean
                                        secretName:
                                          type: string
                                        shareName:
                                          type: string
                                      type: object
                                    cephfs:
                                      properties:
                                        monitors:
                                          items:
                                            type: string
                                          type: array
                                        path:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        secretFile:
                                          type: string
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        user:
                                          type: string
                                      type: object
                                    cinder:
                                      properties:
                                        fsType:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        volumeID:
                                          type: string
                                      type: object
                                    configMap:
                                      properties:
                                        defaultMode:
                                          format: int32
                                          type: integer
                                        defaultUser:
                                          format: int64
                                          type: integer
                                        items:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              mode:
                                                format: int32
                                                type: integer
                                              path:
                                                type: string
                                              user:
                                                format: int64
                                                type: integer
                                            type: object
                                          type: array
                                        name:
                                          type: string
                                        optional:
                                          type: boolean
                                      type: object
                                    csi:
                                      properties:
                                        driver:
                                          type: string
                                        fsType:
                                          type: string
                                        nodePublishSecretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        readOnly:
                                          type: boolean
                                        volumeAttributes:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    downwardAPI:
                                      properties:
                                        defaultMode:
                                          format: int32
                                          type: integer
                                        defaultUser:
                                          format: int64
                                          type: integer
                                        items:
                                          items:
                                            properties:
                                              fieldRef:
                                                properties:
                                                  apiVersion:
                                                    type: string
                                                  fieldPath:
                                                    type: string
                                                type: object
                                              mode:
                                                format: int32
                                                type: integer
                                              path:
                                                type: string
                                              resourceFieldRef:
                                                properties:
                                                  containerName:
                                                    type: string
                                                  divisor:
                                                    x-kubernetes-int-or-string: true
                                                  resource:
                                                    type: string
                                                type: object
                                              user:
                                                format: int64
                                                type: integer
                                            type: object
                                          type: array
                                      type: object
                                    emptyDir:
                                      properties:
                                        medium:
                                          type: string
                                        mode:
                                          format: int32
                                          type: integer
                                        sizeLimit:
                                          x-kubernetes-int-or-string: true
                                      type: object
                                    ephemeral:
                                      properties:
                                        volumeClaimTemplate:
                                          properties:
                                            metadata:
                                              properties:
                                                annotations:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                                creationTimestamp:
                                                  format: date-time
                                                  type: string
                                                deletionGracePeriodSeconds:
                                                  format: int64
                                                  type: integer
                                                deletionTimestamp:
                                                  format: date-time
                                                  type: string
                                                finalizers:
                                                  items:
                                                    type: string
                                                  type: array
                                                generateName:
                                                  type: string
                                                generation:
                                                  format: int64
                                                  type: integer
                                                labels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                                managedFields:
                                                  items:
                                                    properties:
                                                      apiVersion:
                                                        type: string
                                                      fieldsType:
                                                        type: string
                                                      fieldsV1:
                                                        type: object
                                                      manager:
                                                        type: string
                                                      operation:
                                                        type: string
                                                      subresource:
                                                        type: string
                                                      time:
                                                        format: date-time
                                                        type: string
                                                    type: object
                                                  type: array
                                                name:
                                                  type: string
                                                namespace:
                                                  type: string
                                                ownerReferences:
                                                  items:
                                                    properties:
                                                      apiVersion:
                                                        type: string
                                                      blockOwnerDeletion:
                                                        type: boolean
                                                      controller:
                                                        type: boolean
                                                      kind:
                                                        type: string
                                                      name:
                                                        type: string
                                                      uid:
                                                        type: string
                                                    type: object
                                                  type: array
                                                resourceVersion:
                                                  type: string
                                                selfLink:
                                                  type: string
                                                uid:
                                                  type: string
                                              type: object
                                            spec:
                                              properties:
                                                accessModes:
                                                  items:
                                                    type: string
                                                  type: array
                                                dataSource:
                                                  properties:
                                                    apiGroup:
                                                      type: string
                                                    kind:
                                                      type: string
                                                    name:
                                                      type: string
                                                  type: object
                                                dataSourceRef:
                                                  properties:
                                                    apiGroup:
                                                      type: string
                                                    kind:
                                                      type: string
                                                    name:
                                                      type: string
                                                    namespace:
                                                      type: string
                                                  type: object
                                                resources:
                                                  properties:
                                                    limits:
                                                      additionalProperties:
                                                        x-kubernetes-int-or-string: true
                                                      type: object
                                                    requests:
                                                      additionalProperties:
                                                        x-kubernetes-int-or-string: true
                                                      type: object
                                                  type: object
                                                selector:
                                                  properties:
                                                    matchExpressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    matchLabels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                  type: object
                                                storageClassName:
                                                  type: string
                                                volumeAttributesClassName:
                                                  type: string
                                                volumeMode:
                                                  type: string
                                                volumeName:
                                                  type: string
                                              type: object
                                          type: object
                                      type: object
                                    fc:
                                      properties:
                                        fsType:
                                          type: string
                                        lun:
                                          format: int32
                                          type: integer
                                        readOnly:
                                          type: boolean
                                        targetWWNs:
                                          items:
                                            type: string
                                          type: array
                                        wwids:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    flexVolume:
                                      properties:
                                        driver:
                                          type: string
                                        fsType:
                                          type: string
                                        options:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        readOnly:
                                          type: boolean
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                      type: object
                                    flocker:
                                      properties:
                                        datasetName:
                                          type: string
                                        datasetUUID:
                                          type: string
                                      type: object
                                    gcePersistentDisk:
                                      properties:
                                        fsType:
                                          type: string
                                        partition:
                                          format: int32
                                          type: integer
                                        pdName:
                                          type: string
                                        readOnly:
                                          type: boolean
                                      type: object
                                    gitRepo:
                                      properties:
                                        directory:
                                          type: string
                                        repository:
                                          type: string
                                        revision:
                                          type: string
                                      type: object
                                    glusterfs:
                                      properties:
                                        endpoints:
                                          type: string
                                        path:
                                          type: string
                                        readOnly:
                                          type: boolean
                                      type: object
                                    hostPath:
                                      properties:
                                        path:
                                          type: string
                                        type:
                                          type: string
                                      type: object
                                    image:
                                      properties:
                                        pullPolicy:
                                          type: string
                                        reference:
                                          type: string
                                      type: object
                                    iscsi:
                                      properties:
                                        chapAuthDiscovery:
                                          type: boolean
                                        chapAuthSession:
                                          type: boolean
                                        fsType:
                                          type: string
                                        initiatorName:
                                          type: string
                                        iqn:
                                          type: string
                                        iscsiInterface:
                                          type: string
                                        lun:
                                          format: int32
                                          type: integer
                                        portals:
                                          items:
                                            type: string
                                          type: array
                                        readOnly:
                                          type: boolean
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        targetPortal:
                                          type: string
                                      type: object
                                    name:
                                      type: string
                                    nfs:
                                      properties:
                                        path:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        server:
                                          type: string
                                      type: object
                                    persistentVolumeClaim:
                                      properties:
                                        claimName:
                                          type: string
                                        readOnly:
                                          type: boolean
                                      type: object
                                    photonPersistentDisk:
                                      properties:
                                        fsType:
                                          type: string
                                        pdID:
                                          type: string
                                      type: object
                                    portworxVolume:
                                      properties:
                                        fsType:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        volumeID:
                                          type: string
                                      type: object
                                    projected:
                                      properties:
                                        defaultMode:
                                          format: int32
                                          type: integer
                                        defaultUser:
                                          format: int64
                                          type: integer
                                        sources:
                                          items:
                                            properties:
                                              clusterTrustBundle:
                                                properties:
                                                  labelSelector:
                                                    properties:
                                                      matchExpressions:
                                                        items:
                                                          properties:
                                                            key:
                                                              type: string
                                                            operator:
                                                              type: string
                                                            values:
                                                              items:
                                                                type: string
                                                              type: array
                                                          type: object
                                                        type: array
                                                      matchLabels:
                                                        additionalProperties:
                                                          type: string
                                                        type: object
                                                    type: object
                                                  name:
                                                    type: string
                                                  optional:
                                                    type: boolean
                                                  path:
                                                    type: string
                                                  signerName:
                                                    type: string
                                                  user:
                                                    format: int64
                                                    type: integer
                                                type: object
                                              configMap:
                                                properties:
                                                  items:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        mode:
                                                          format: int32
                                                          type: integer
                                                        path:
                                                          type: string
                                                        user:
                                                          format: int64
                                                          type: integer
                                                      type: object
                                                    type: array
                                                  name:
                                                    type: string
                                                  optional:
                                                    type: boolean
                                                type: object
                                              downwardAPI:
                                                properties:
                                                  items:
                                                    items:
                                                      properties:
                                                        fieldRef:
                                                          properties:
                                                            apiVersion:
                                                              type: string
                                                            fieldPath:
                                                              type: string
                                                          type: object
                                                        mode:
                                                          format: int32
                                                          type: integer
                                                        path:
                                                          type: string
                                                        resourceFieldRef:
                                                          properties:
                                                            containerName:
                                                              type: string
                                                            divisor:
                                                              x-kubernetes-int-or-string: true
                                                            resource:
                                                              type: string
                                                          type: object
                                                        user:
                                                          format: int64
                                                          type: integer
                                                      type: object
                                                    type: array
                                                type: object
                                              podCertificate:
                                                properties:
                                                  certificateChainPath:
                                                    type: string
                                                  credentialBundlePath:
                                                    type: string
                                                  keyPath:
                                                    type: string
                                                  keyType:
                                                    type: string
                                                  maxExpirationSeconds:
                                                    format: int32
                                                    type: integer
                                                  signerName:
                                                    type: string
                                                  user:
                                                    format: int64
                                                    type: integer
                                                  userAnnotations:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              secret:
                                                properties:
                                                  items:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        mode:
                                                          format: int32
                                                          type: integer
                                                        path:
                                                          type: string
                                                        user:
                                                          format: int64
                                                          type: integer
                                                      type: object
                                                    type: array
                                                  name:
                                                    type: string
                                                  optional:
                                                    type: boolean
                                                type: object
                                              serviceAccountToken:
                                                properties:
                                                  audience:
                                                    type: string
                                                  expirationSeconds:
                                                    format: int64
                                                    type: integer
                                                  path:
                                                    type: string
                                                  user:
                                                    format: int64
                                                    type: integer
                                                type: object
                                            type: object
                                          type: array
                                      type: object
                                    quobyte:
                                      properties:
                                        group:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        registry:
                                          type: string
                                        tenant:
                                          type: string
                                        user:
                                          type: string
                                        volume:
                                          type: string
                                      type: object
                                    rbd:
                                      properties:
                                        fsType:
                                          type: string
                                        image:
                                          type: string
                                        keyring:
                                          type: string
                                        monitors:
                                          items:
                                            type: string
                                          type: array
                                        pool:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        user:
                                          type: string
                                      type: object
                                    scaleIO:
                                      properties:
                                        fsType:
                                          type: string
                                        gateway:
                                          type: string
                                        protectionDomain:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        sslEnabled:
                                          type: boolean
                                        storageMode:
                                          type: string
                                        storagePool:
                                          type: string
                                        system:
                                          type: string
                                        volumeName:
                                          type: string
                                      type: object
                                    secret:
                                      properties:
                                        defaultMode:
                                          format: int32
                                          type: integer
                                        defaultUser:
                                          format: int64
                                          type: integer
                                        items:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              mode:
                                                format: int32
                                                type: integer
                                              path:
                                                type: string
                                              user:
                                                format: int64
                                                type: integer
                                            type: object
                                          type: array
                                        optional:
                                          type: boolean
                                        secretName:
                                          type: string
                                      type: object
                                    storageos:
                                      properties:
                                        fsType:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        volumeName:
                                          type: string
                                        volumeNamespace:
                                          type: string
                                      type: object
                                    vsphereVolume:
                                      properties:
                                        fsType:
                                          type: string
                                        storagePolicyID:
                                          type: string
                                        storagePolicyName:
                                          type: string
                                        volumePath:
                                          type: string
                                      type: object
                                  type: object
                                type: array
                            type: object
                          strategy:
                            description: "The rollout strategy. Default: RollingUpdate, starting the new pod first unless host ports forbid it."
                            properties:
                              rollingUpdate:
                                properties:
                                  maxSurge:
                                    x-kubernetes-int-or-string: true
                                  maxUnavailable:
                                    x-kubernetes-int-or-string: true
                                type: object
                              type:
                                type: string
                            type: object
                        type: object
                      envoyDeployment:
                        description: Run the proxy as a Deployment. This is the default.
                        properties:
                          container:
                            description: The `envoy` container.
                            properties:
                              env:
                                description: Environment variables. One with the name of a built-in variable replaces it.
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                    valueFrom:
                                      properties:
                                        configMapKeyRef:
                                          properties:
                                            key:
                                              type: string
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          type: object
                                        fieldRef:
                                          properties:
                                            apiVersion:
                                              type: string
                                            fieldPath:
                                              type: string
                                          type: object
                                        fileKeyRef:
                                          properties:
                                            key:
                                              type: string
                                            optional:
                                              type: boolean
                                            path:
                                              type: string
                                            volumeName:
                                              type: string
                                          type: object
                                        resourceFieldRef:
                                          properties:
                                            containerName:
                                              type: string
                                            divisor:
                                              x-kubernetes-int-or-string: true
                                            resource:
                                              type: string
                                          type: object
                                        secretKeyRef:
                                          properties:
                                            key:
                                              type: string
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          type: object
                                      type: object
                                  type: object
                                type: array
                              image:
                                description: The image. Excludes imageRepository.
                                type: string
                              imageRepository:
                                description: An image without a tag; it gets the default image's.
                                type: string
                              resources:
                                description: "Replaces the default: requests of 100m and 512Mi."
                                properties:
                                  claims:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        request:
                                          type: string
                                      type: object
                                    type: array
                                  limits:
                                    additionalProperties:
                                      x-kubernetes-int-or-string: true
                                    type: object
                                  requests:
                                    additionalProperties:
                                      x-kubernetes-int-or-string: true
                                    type: object
                                type: object
                              securityContext:
                                description: Replaces the default, which meets the restricted Pod Security level.
                                properties:
                                  allowPrivilegeEscalation:
                                    type: boolean
                                  appArmorProfile:
                                    properties:
                                      localhostProfile:
                                        type: string
                                      type:
                                        type: string
                                    type: object
                                  capabilities:
                                    properties:
                                      add:
                                        items:
                                          type: string
                                        type: array
                                      drop:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  privileged:
                                    type: boolean
                                  procMount:
                                    type: string
                                  readOnlyRootFilesystem:
                                    type: boolean
                                  runAsGroup:
                                    format: int64
                                    type: integer
                                  runAsNonRoot:
                                    type: boolean
                                  runAsUser:
                                    format: int64
                                    type: integer
                                  seLinuxOptions:
                                    properties:
                                      level:
                                        type: string
                                      role:
                                        type: string
                                      type:
                                        type: string
                                      user:
                                        type: string
                                    type: object
                                  seccompProfile:
                                    properties:
                                      localhostProfile:
                                        type: string
                                      type:
                                        type: string
                                    type: object
                                  windowsOptions:
                                    properties:
                                      gmsaCredentialSpec:
                                        type: string
                                      gmsaCredentialSpecName:
                                        type: string
                                      hostProcess:
                                        type: boolean
                                      runAsUserName:
                                        type: string
                                    type: object
                                type: object
                              volumeMounts:
                                description: Volume mounts.
                                items:
                                  properties:
                                    bindMountOptions:
                                      items:
                                        type: string
                                      type: array
                                    mountPath:
                                      type: string
                                    mountPropagation:
                                      type: string
                                    name:
                                      type: string
                                    readOnly:
                                      type: boolean
                                    recursiveReadOnly:
                                      type: string
                                    subPath:
                                      type: string
                                    subPathExpr:
                                      type: string
                                  type: object
                                type: array
                            type: object
                          initContainers:
                            description: Containers that run before Envoy.
                            items:
                              properties:
                                args:
                                  items:
                                    type: string
                                  type: array
                                command:
                                  items:
                                    type: string
                                  type: array
                                env:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                      valueFrom:
                                        properties:
                                          configMapKeyRef:
                                            properties:
                                              key:
                                                type: string
                                              name:
                                                type: string
                                              optional:
                                                type: boolean
                                            type: object
                                          fieldRef:
                                            properties:
                                              apiVersion:
                                                type: string
                                              fieldPath:
                                                type: string
                                            type: object
                                          fileKeyRef:
                                            properties:
                                              key:
                                                type: string
                                              optional:
                                                type: boolean
                                              path:
                                                type: string
                                              volumeName:
                                                type: string
                                            type: object
                                          resourceFieldRef:
                                            properties:
                                              containerName:
                                                type: string
                                              divisor:
                                                x-kubernetes-int-or-string: true
                                              resource:
                                                type: string
                                            type: object
                                          secretKeyRef:
                                            properties:
                                              key:
                                                type: string
                                              name:
                                                type: string
                                              optional:
                                                type: boolean
                                            type: object
                                        type: object
                                    type: object
                                  type: array
                                envFrom:
                                  items:
                                    properties:
                                      configMapRef:
                                        properties:
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      prefix:
                                        type: string
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                    type: object
                                  type: array
                                image:
                                  type: string
                                imagePullPolicy:
                                  type: string
                                lifecycle:
                                  properties:
                                    postStart:
                                      properties:
                                        exec:
                                          properties:
                                            command:
                                              items:
                                                type: string
                                              type: array
                                          type: object
                                        httpGet:
                                          properties:
                                            host:
                                              type: string
                                            httpHeaders:
                                              items:
                                                properties:
                                                  name:
                                                    type: string
                                                  value:
                                                    type: string
                                                type: object
                                              type: array
                                            path:
                                              type: string
                                            port:
                                              x-kubernetes-int-or-string: true
                                            protocol:
                                              type: string
                                            scheme:
                                              type: string
                                          type: object
                                        sleep:
                                          properties:
                                            seconds:
                                              format: int64
                                              type: integer
                                          type: object
                                        tcpSocket:
                                          properties:
                                            host:
                                              type: string
                                            port:
                                              x-kubernetes-int-or-string: true
                                          type: object
                                      type: object
                                    preStop:
                                      properties:
                                        exec:
                                          properties:
                                            command:
                                              items:
                                                type: string
                                              type: array
                                          type: object
                                        httpGet:
                                          properties:
                                            host:
                                              type: string
                                            httpHeaders:
                                              items:
                                                properties:
                                                  name:
                                                    type: string
                                                  value:
                                                    type: string
                                                type: object
                                              type: array
                                            path:
                                              type: string
                                            port:
                                              x-kubernetes-int-or-string: true
                                            protocol:
                                              type: string
                                            scheme:
                                              type: string
                                          type: object
                                        sleep:
                                          properties:
                                            seconds:
                                              format: int64
                                              type: integer
                                          type: object
                                        tcpSocket:
                                          properties:
                                            host:
                                              type: string
                                            port:
                                              x-kubernetes-int-or-string: true
                                          type: object
                                      type: object
                                    stopSignal:
                                      type: string
                                  type: object
                                livenessProbe:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    failureThreshold:
                                      format: int32
                                      type: integer
                                    grpc:
                                      properties:
                                        mode:
                                          type: string
                                        port:
                                          format: int32
                                          type: integer
                                        service:
                                          type: string
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        protocol:
                                          type: string
                                        scheme:
                                          type: string
                                      type: object
                                    initialDelaySeconds:
                                      format: int32
                                      type: integer
                                    periodSeconds:
                                      format: int32
                                      type: integer
                                    successThreshold:
                                      format: int32
                                      type: integer
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      type: object
                                    terminationGracePeriodSeconds:
                                      format: int64
                                      type: integer
                                    timeoutSeconds:
                                      format: int32
                                      type: integer
                                  type: object
                                name:
                                  type: string
                                ports:
                                  items:
                                    properties:
                                      containerPort:
                                        format: int32
                                        type: integer
                                      hostIP:
                                        type: string
                                      hostPort:
                                        format: int32
                                        type: integer
                                      name:
                                        type: string
                                      protocol:
                                        type: string
                                    type: object
                                  type: array
                                readinessProbe:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    failureThreshold:
                                      format: int32
                                      type: integer
                                    grpc:
                                      properties:
                                        mode:
                                          type: string
                                        port:
                                          format: int32
                                          type: integer
                                        service:
                                          type: string
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        protocol:
                                          type: string
                                        scheme:
                                          type: string
                                      type: object
                                    initialDelaySeconds:
                                      format: int32
                                      type: integer
                                    periodSeconds:
                                      format: int32
                                      type: integer
                                    successThreshold:
                                      format: int32
                                      type: integer
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      type: object
                                    terminationGracePeriodSeconds:
                                      format: int64
                                      type: integer
                                    timeoutSeconds:
                                      format: int32
                                      type: integer
                                  type: object
                                resizePolicy:
                                  items:
                                    properties:
                                      resourceName:
                                        type: string
                                      restartPolicy:
                                        type: string
                                    type: object
                                  type: array
                                resources:
                                  properties:
                                    claims:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          request:
                                            type: string
                                        type: object
                                      type: array
                                    limits:
                                      additionalProperties:
                                        x-kubernetes-int-or-string: true
                                      type: object
                                    requests:
                                      additionalProperties:
                                        x-kubernetes-int-or-string: true
                                      type: object
                                  type: object
                                restartPolicy:
                                  type: string
                                restartPolicyRules:
                                  items:
                                    properties:
                                      action:
                                        type: string
                                      exitCodes:
                                        properties:
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              format: int32
                                              type: integer
                                            type: array
                                        type: object
                                    type: object
                                  type: array
                                securityContext:
                                  properties:
                                    allowPrivilegeEscalation:
                                      type: boolean
                                    appArmorProfile:
                                      properties:
                                        localhostProfile:
                                          type: string
                                        type:
                                          type: string
                                      type: object
                                    capabilities:
                                      properties:
                                        add:
                                          items:
                                            type: string
                                          type: array
                                        drop:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    privileged:
                                      type: boolean
                                    procMount:
                                      type: string
                                    readOnlyRootFilesystem:
                                      type: boolean
                                    runAsGroup:
                                      format: int64
                                      type: integer
                                    runAsNonRoot:
                                      type: boolean
                                    runAsUser:
                                      format: int64
                                      type: integer
                                    seLinuxOptions:
                                      properties:
                                        level:
                                          type: string
                                        role:
                                          type: string
                                        type:
                                          type: string
                                        user:
                                          type: string
                                      type: object
                                    seccompProfile:
                                      properties:
                                        localhostProfile:
                                          type: string
                                        type:
                                          type: string
                                      type: object
                                    windowsOptions:
                                      properties:
                                        gmsaCredentialSpec:
                                          type: string
                                        gmsaCredentialSpecName:
                                          type: string
                                        hostProcess:
                                          type: boolean
                                        runAsUserName:
                                          type: string
                                      type: object
                                  type: object
                                startupProbe:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    failureThreshold:
                                      format: int32
                                      type: integer
                                    grpc:
                                      properties:
                                        mode:
                                          type: string
                                        port:
                                          format: int32
                                          type: integer
                                        service:
                                          type: string
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        protocol:
                                          type: string
                                        scheme:
                                          type: string
                                      type: object
                                    initialDelaySeconds:
                                      format: int32
                                      type: integer
                                    periodSeconds:
                                      format: int32
                                      type: integer
                                    successThreshold:
                                      format: int32
                                      type: integer
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      type: object
                                    terminationGracePeriodSeconds:
                                      format: int64
                                      type: integer
                                    timeoutSeconds:
                                      format: int32
                                      type: integer
                                  type: object
                                stdin:
                                  type: boolean
                                stdinOnce:
                                  type: boolean
                                terminationMessagePath:
                                  type: string
                                terminationMessagePolicy:
                                  type: string
                                tty:
                                  type: boolean
                                volumeDevices:
                                  items:
                                    properties:
                                      devicePath:
                                        type: string
                                      name:
                                        type: string
                                    type: object
                                  type: array
                                volumeMounts:
                                  items:
                                    properties:
                                      bindMountOptions:
                                        items:
                                          type: string
                                        type: array
                                      mountPath:
                                        type: string
                                      mountPropagation:
                                        type: string
                                      name:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      recursiveReadOnly:
                                        type: string
                                      subPath:
                                        type: string
                                      subPathExpr:
                                        type: string
                                    type: object
                                  type: array
                                workingDir:
                                  type: string
                              type: object
                            type: array
                          name:
                            description: Its name. The old one is removed when the new one is ready.
                            type: string
                          patch:
                            description: >-
                              A last change to the whole object. Kind, namespace, owner and identity labels
                              stay Gatewright's.
                            properties:
                              type:
                                description: StrategicMerge (default) or JSONMerge.
                                type: string
                              value:
                                description: The patch.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          pod:
                            description: The proxy's pods.
                            properties:
                              affinity:
                                description: Scheduling affinity.
                                properties:
                                  nodeAffinity:
                                    properties:
                                      preferredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          properties:
                                            preference:
                                              properties:
                                                matchExpressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchFields:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                              type: object
                                            weight:
                                              format: int32
                                              type: integer
                                          type: object
                                        type: array
                                      requiredDuringSchedulingIgnoredDuringExecution:
                                        properties:
                                          nodeSelectorTerms:
                                            items:
                                              properties:
                                                matchExpressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchFields:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                              type: object
                                            type: array
                                        type: object
                                    type: object
                                  podAffinity:
                                    properties:
                                      preferredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          properties:
                                            podAffinityTerm:
                                              properties:
                                                labelSelector:
                                                  properties:
                                                    matchExpressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    matchLabels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                  type: object
                                                matchLabelKeys:
                                                  items:
                                                    type: string
                                                  type: array
                                                mismatchLabelKeys:
                                                  items:
                                                    type: string
                                                  type: array
                                                namespaceSelector:
                                                  properties:
                                                    matchExpressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    matchLabels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                  type: object
                                                namespaces:
                                                  items:
                                                    type: string
                                                  type: array
                                                topologyKey:
                                                  type: string
                                              type: object
                                            weight:
                                              format: int32
                                              type: integer
                                          type: object
                                        type: array
                                      requiredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          properties:
                                            labelSelector:
                                              properties:
                                                matchExpressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchLabels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                              type: object
                                            matchLabelKeys:
                                              items:
                                                type: string
                                              type: array
                                            mismatchLabelKeys:
                                              items:
                                                type: string
                                              type: array
                                            namespaceSelector:
                                              properties:
                                                matchExpressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchLabels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                              type: object
                                            namespaces:
                                              items:
                                                type: string
                                              type: array
                                            topologyKey:
                                              type: string
                                          type: object
                                        type: array
                                    type: object
                                  podAntiAffinity:
                                    properties:
                                      preferredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          properties:
                                            podAffinityTerm:
                                              properties:
                                                labelSelector:
                                                  properties:
                                                    matchExpressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    matchLabels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                  type: object
                                                matchLabelKeys:
                                                  items:
                                                    type: string
                                                  type: array
                                                mismatchLabelKeys:
                                                  items:
                                                    type: string
                                                  type: array
                                                namespaceSelector:
                                                  properties:
                                                    matchExpressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    matchLabels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                  type: object
                                                namespaces:
                                                  items:
                                                    type: string
                                                  type: array
                                                topologyKey:
                                                  type: string
                                              type: object
                                            weight:
                                              format: int32
                                              type: integer
                                          type: object
                                        type: array
                                      requiredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          properties:
                                            labelSelector:
                                              properties:
                                                matchExpressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchLabels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                              type: object
                                            matchLabelKeys:
                                              items:
                                                type: string
                                              type: array
                                            mismatchLabelKeys:
                                              items:
                                                type: string
                                              type: array
                                            namespaceSelector:
                                              properties:
                                                matchExpressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchLabels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                              type: object
                                            namespaces:
                                              items:
                                                type: string
                                              type: array
                                            topologyKey:
                                              type: string
                                          type: object
                                        type: array
                                    type: object
                                type: object
                              annotations:
                                additionalProperties:
                                  type: string
                                description: Pod annotations.
                                type: object
                              imagePullSecrets:
                                description: Secrets for pulling images.
                                items:
                                  properties:
                                    name:
                                      type: string
                                  type: object
                                type: array
                              labels:
                                additionalProperties:
                                  type: string
                                description: >-
                                  Pod labels. They join the selector, so a change recreates the workload, without
                                  losing requests.
                                type: object
                              nodeSelector:
                                additionalProperties:
                                  type: string
                                description: Labels that a node must have.
                                type: object
                              priorityClassName:
                                description: The pods' PriorityClass.
                                type: string
                              securityContext:
                                description: The pod's security context.
                                properties:
                                  appArmorProfile:
                                    properties:
                                      localhostProfile:
                                        type: string
                                      type:
                                        type: string
                                    type: object
                                  fsGroup:
                                    format: int64
                                    type: integer
                                  fsGroupChangePolicy:
                                    type: string
                                  runAsGroup:
                                    format: int64
                                    type: integer
                                  runAsNonRoot:
                                    type: boolean
                                  runAsUser:
                                    format: int64
                                    type: integer
                                  seLinuxChangePolicy:
                                    type: string
                                  seLinuxOptions:
                                    properties:
                                      level:
                                        type: string
                                      role:
                                        type: string
                                      type:
                                        type: string
                                      user:
                                        type: string
                                    type: object
                                  seccompProfile:
                                    properties:
                                      localhostProfile:
                                        type: string
                                      type:
                                        type: string
                                    type: object
                                  supplementalGroups:
                                    items:
                                      format: int64
                                      type: integer
                                    type: array
                                  supplementalGroupsPolicy:
                                    type: string
                                  sysctls:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                      type: object
                                    type: array
                                  windowsOptions:
                                    properties:
                                      gmsaCredentialSpec:
                                        type: string
                                      gmsaCredentialSpecName:
                                        type: string
                                      hostProcess:
                                        type: boolean
                                      runAsUserName:
                                        type: string
                                    type: object
                                type: object
                              tolerations:
                                description: Tolerations.
                                items:
                                  properties:
                                    effect:
                                      type: string
                                    key:
                                      type: string
                                    operator:
                                      type: string
                                    tolerationSeconds:
                                      format: int64
                                      type: integer
                                    value:
                                      type: string
                                  type: object
                                type: array
                              topologySpreadConstraints:
                                description: How pods spread over the cluster.
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    maxSkew:
                                      format: int32
                                      type: integer
                                    minDomains:
                                      format: int32
                                      type: integer
                                    nodeAffinityPolicy:
                                      type: string
                                    nodeTaintsPolicy:
                                      type: string
                                    topologyKey:
                                      type: string
                                    whenUnsatisfiable:
                                      type: string
                                  type: object
                                type: array
                              volumes:
                                description: Volumes. One with the name of a built-in volume replaces it.
                                items:
                                  properties:
                                    awsElasticBlockStore:
                                      properties:
                                        fsType:
                                          type: string
                                        partition:
                                          format: int32
                                          type: integer
                                        readOnly:
                                          type: boolean
                                        volumeID:
                                          type: string
                                      type: object
                                    azureDisk:
                                      properties:
                                        cachingMode:
                                          type: string
                                        diskName:
                                          type: string
                                        diskURI:
                                          type: string
                                        fsType:
                                          type: string
                                        kind:
                                          type: string
                                        readOnly:
                                          type: boolean
                                      type: object
                                    azureFile:
                                      properties:
                                        readOnly:
                                          type: boolean
                                        secretName:
                                          type: string
                                        shareName:
                                          type: string
                                      type: object
                                    cephfs:
                                      properties:
                                        monitors:
                                          items:
                                            type: string
                                          type: array
                                        path:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        secretFile:
                                          type: string
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        user:
                                          type: string
                                      type: object
                                    cinder:
                                      properties:
                                        fsType:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        volumeID:
                                          type: string
                                      type: object
                                    configMap:
                                      properties:
                                        defaultMode:
                                          format: int32
                                          type: integer
                                        defaultUser:
                                          format: int64
                                          type: integer
                                        items:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              mode:
                                                format: int32
                                                type: integer
                                              path:
                                                type: string
                                              user:
                                                format: int64
                                                type: integer
                                            type: object
                                          type: array
                                        name:
                                          type: string
                                        optional:
                                          type: boolean
                                      type: object
                                    csi:
                                      properties:
                                        driver:
                                          type: string
                                        fsType:
                                          type: string
                                        nodePublishSecretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        readOnly:
                                          type: boolean
                                        volumeAttributes:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    downwardAPI:
                                      properties:
                                        defaultMode:
                                          format: int32
                                          type: integer
                                        defaultUser:
                                          format: int64
                                          type: integer
                                        items:
                                          items:
                                            properties:
                                              fieldRef:
                                                properties:
                                                  apiVersion:
                                                    type: string
                                                  fieldPath:
                                                    type: string
                                                type: object
                                              mode:
                                                format: int32
                                                type: integer
                                              path:
                                                type: string
                                              resourceFieldRef:
                                                properties:
                                                  containerName:
                                                    type: string
                                                  divisor:
                                                    x-kubernetes-int-or-string: true
                                                  resource:
                                                    type: string
                                                type: object
                                              user:
                                                format: int64
                                                type: integer
                                            type: object
                                          type: array
                                      type: object
                                    emptyDir:
                                      properties:
                                        medium:
                                          type: string
                                        mode:
                                          format: int32
                                          type: integer
                                        sizeLimit:
                                          x-kubernetes-int-or-string: true
                                      type: object
                                    ephemeral:
                                      properties:
                                        volumeClaimTemplate:
                                          properties:
                                            metadata:
                                              properties:
                                                annotations:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                                creationTimestamp:
                                                  format: date-time
                                                  type: string
                                                deletionGracePeriodSeconds:
                                                  format: int64
                                                  type: integer
                                                deletionTimestamp:
                                                  format: date-time
                                                  type: string
                                                finalizers:
                                                  items:
                                                    type: string
                                                  type: array
                                                generateName:
                                                  type: string
                                                generation:
                                                  format: int64
                                                  type: integer
                                                labels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                                managedFields:
                                                  items:
                                                    properties:
                                                      apiVersion:
                                                        type: string
                                                      fieldsType:
                                                        type: string
                                                      fieldsV1:
                                                        type: object
                                                      manager:
                                                        type: string
                                                      operation:
                                                        type: string
                                                      subresource:
                                                        type: string
                                                      time:
                                                        format: date-time
                                                        type: string
                                                    type: object
                                                  type: array
                                                name:
                                                  type: string
                                                namespace:
                                                  type: string
                                                ownerReferences:
                                                  items:
                                                    properties:
                                                      apiVersion:
                                                        type: string
                                                      blockOwnerDeletion:
                                                        type: boolean
                                                      controller:
                                                        type: boolean
                                                      kind:
                                                        type: string
                                                      name:
                                                        type: string
                                                      uid:
                                                        type: string
                                                    type: object
                                                  type: array
                                                resourceVersion:
                                                  type: string
                                                selfLink:
                                                  type: string
                                                uid:
                                                  type: string
                                              type: object
                                            spec:
                                              properties:
                                                accessModes:
                                                  items:
                                                    type: string
                                                  type: array
                                                dataSource:
                                                  properties:
                                                    apiGroup:
                                                      type: string
                                                    kind:
                                                      type: string
                                                    name:
                                                      type: string
                                                  type: object
                                                dataSourceRef:
                                                  properties:
                                                    apiGroup:
                                                      type: string
                                                    kind:
                                                      type: string
                                                    name:
                                                      type: string
                                                    namespace:
                                                      type: string
                                                  type: object
                                                resources:
                                                  properties:
                                                    limits:
                                                      additionalProperties:
                                                        x-kubernetes-int-or-string: true
                                                      type: object
                                                    requests:
                                                      additionalProperties:
                                                        x-kubernetes-int-or-string: true
                                                      type: object
                                                  type: object
                                                selector:
                                                  properties:
                                                    matchExpressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    matchLabels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                  type: object
                                                storageClassName:
                                                  type: string
                                                volumeAttributesClassName:
                                                  type: string
                                                volumeMode:
                                                  type: string
                                                volumeName:
                                                  type: string
                                              type: object
                                          type: object
                                      type: object
                                    fc:
                                      properties:
                                        fsType:
                                          type: string
                                        lun:
                                          format: int32
                                          type: integer
                                        readOnly:
                                          type: boolean
                                        targetWWNs:
                                          items:
                                            type: string
                                          type: array
                                        wwids:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    flexVolume:
                                      properties:
                                        driver:
                                          type: string
                                        fsType:
                                          type: string
                                        options:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        readOnly:
                                          type: boolean
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                      type: object
                                    flocker:
                                      properties:
                                        datasetName:
                                          type: string
                                        datasetUUID:
                                          type: string
                                      type: object
                                    gcePersistentDisk:
                                      properties:
                                        fsType:
                                          type: string
                                        partition:
                                          format: int32
                                          type: integer
                                        pdName:
                                          type: string
                                        readOnly:
                                          type: boolean
                                      type: object
                                    gitRepo:
                                      properties:
                                        directory:
                                          type: string
                                        repository:
                                          type: string
                                        revision:
                                          type: string
                                      type: object
                                    glusterfs:
                                      properties:
                                        endpoints:
                                          type: string
                                        path:
                                          type: string
                                        readOnly:
                                          type: boolean
                                      type: object
                                    hostPath:
                                      properties:
                                        path:
                                          type: string
                                        type:
                                          type: string
                                      type: object
                                    image:
                                      properties:
                                        pullPolicy:
                                          type: string
                                        reference:
                                          type: string
                                      type: object
                                    iscsi:
                                      properties:
                                        chapAuthDiscovery:
                                          type: boolean
                                        chapAuthSession:
                                          type: boolean
                                        fsType:
                                          type: string
                                        initiatorName:
                                          type: string
                                        iqn:
                                          type: string
                                        iscsiInterface:
                                          type: string
                                        lun:
                                          format: int32
                                          type: integer
                                        portals:
                                          items:
                                            type: string
                                          type: array
                                        readOnly:
                                          type: boolean
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        targetPortal:
                                          type: string
                                      type: object
                                    name:
                                      type: string
                                    nfs:
                                      properties:
                                        path:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        server:
                                          type: string
                                      type: object
                                    persistentVolumeClaim:
                                      properties:
                                        claimName:
                                          type: string
                                        readOnly:
                                          type: boolean
                                      type: object
                                    photonPersistentDisk:
                                      properties:
                                        fsType:
                                          type: string
                                        pdID:
                                          type: string
                                      type: object
                                    portworxVolume:
                                      properties:
                                        fsType:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        volumeID:
                                          type: string
                                      type: object
                                    projected:
                                      properties:
                                        defaultMode:
                                          format: int32
                                          type: integer
                                        defaultUser:
                                          format: int64
                                          type: integer
                                        sources:
                                          items:
                                            properties:
                                              clusterTrustBundle:
                                                properties:
                                                  labelSelector:
                                                    properties:
                                                      matchExpressions:
                                                        items:
                                                          properties:
                                                            key:
                                                              type: string
                                                            operator:
                                                              type: string
                                                            values:
                                                              items:
                                                                type: string
                                                              type: array
                                                          type: object
                                                        type: array
                                                      matchLabels:
                                                        additionalProperties:
                                                          type: string
                                                        type: object
                                                    type: object
                                                  name:
                                                    type: string
                                                  optional:
                                                    type: boolean
                                                  path:
                                                    type: string
                                                  signerName:
                                                    type: string
                                                  user:
                                                    format: int64
                                                    type: integer
                                                type: object
                                              configMap:
                                                properties:
                                                  items:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        mode:
                                                          format: int32
                                                          type: integer
                                                        path:
                                                          type: string
                                                        user:
                                                          format: int64
                                                          type: integer
                                                      type: object
                                                    type: array
                                                  name:
                                                    type: string
                                                  optional:
                                                    type: boolean
                                                type: object
                                              downwardAPI:
                                                properties:
                                                  items:
                                                    items:
                                                      properties:
                                                        fieldRef:
                                                          properties:
                                                            apiVersion:
                                                              type: string
                                                            fieldPath:
                                                              type: string
                                                          type: object
                                                        mode:
                                                          format: int32
                                                          type: integer
                                                        path:
                                                          type: string
                                                        resourceFieldRef:
                                                          properties:
                                                            containerName:
                                                              type: string
                                                            divisor:
                                                              x-kubernetes-int-or-string: true
                                                            resource:
                                                              type: string
                                                          type: object
                                                        user:
                                                          format: int64
                                                          type: integer
                                                      type: object
                                                    type: array
                                                type: object
                                              podCertificate:
                                                properties:
                                                  certificateChainPath:
                                                    type: string
                                                  credentialBundlePath:
                                                    type: string
                                                  keyPath:
                                                    type: string
                                                  keyType:
                                                    type: string
                                                  maxExpirationSeconds:
                                                    format: int32
                                                    type: integer
                                                  signerName:
                                                    type: string
                                                  user:
                                                    format: int64
                                                    type: integer
                                                  userAnnotations:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              secret:
                                                properties:
                                                  items:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        mode:
                                                          format: int32
                                                          type: integer
                                                        path:
                                                          type: string
                                                        user:
                                                          format: int64
                                                          type: integer
                                                      type: object
                                                    type: array
                                                  name:
                                                    type: string
                                                  optional:
                                                    type: boolean
                                                type: object
                                              serviceAccountToken:
                                                properties:
                                                  audience:
                                                    type: string
                                                  expirationSeconds:
                                                    format: int64
                                                    type: integer
                                                  path:
                                                    type: string
                                                  user:
                                                    format: int64
                                                    type: integer
                                                type: object
                                            type: object
                                          type: array
                                      type: object
                                    quobyte:
                                      properties:
                                        group:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        registry:
                                          type: string
                                        tenant:
                                          type: string
                                        user:
                                          type: string
                                        volume:
                                          type: string
                                      type: object
                                    rbd:
                                      properties:
                                        fsType:
                                          type: string
                                        image:
                                          type: string
                                        keyring:
                                          type: string
                                        monitors:
                                          items:
                                            type: string
                                          type: array
                                        pool:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        user:
                                          type: string
                                      type: object
                                    scaleIO:
                                      properties:
                                        fsType:
                                          type: string
                                        gateway:
                                          type: string
                                        protectionDomain:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        sslEnabled:
                                          type: boolean
                                        storageMode:
                                          type: string
                                        storagePool:
                                          type: string
                                        system:
                                          type: string
                                        volumeName:
                                          type: string
                                      type: object
                                    secret:
                                      properties:
                                        defaultMode:
                                          format: int32
                                          type: integer
                                        defaultUser:
                                          format: int64
                                          type: integer
                                        items:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              mode:
                                                format: int32
                                                type: integer
                                              path:
                                                type: string
                                              user:
                                                format: int64
                                                type: integer
                                            type: object
                                          type: array
                                        optional:
                                          type: boolean
                                        secretName:
                                          type: string
                                      type: object
                                    storageos:
                                      properties:
                                        fsType:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                          type: object
                                        volumeName:
                                          type: string
                                        volumeNamespace:
                                          type: string
                                      type: object
                                    vsphereVolume:
                                      properties:
                                        fsType:
                                          type: string
                                        storagePolicyID:
                                          type: string
                                        storagePolicyName:
                                          type: string
                                        volumePath:
                                          type: string
                                      type: object
                                  type: object
                                type: array
                            type: object
                          replicas:
                            description: The number of pods. Unset, or with an autoscaler, the live number is kept.
                            format: int32
                            type: integer
                          strategy:
                            description: "The rollout strategy. Default: RollingUpdate with no pod unavailable."
                            properties:
                              rollingUpdate:
                                properties:
                                  maxSurge:
                                    x-kubernetes-int-or-string: true
                                  maxUnavailable:
                                    x-kubernetes-int-or-string: true
                                type: object
                              type:
                                type: string
                            type: object
                        type: object
                      envoyHpa:
                        description: A HorizontalPodAutoscaler for the Deployment.
                        properties:
                          behavior:
                            description: Scaling behaviour.
                            properties:
                              scaleDown:
                                properties:
                                  policies:
                                    items:
                                      properties:
                                        periodSeconds:
                                          format: int32
                                          type: integer
                                        type:
                                          type: string
                                        value:
                                          format: int32
                                          type: integer
                                      type: object
                                    type: array
                                  selectPolicy:
                                    type: string
                                  stabilizationWindowSeconds:
                                    format: int32
                                    type: integer
                                  tolerance:
                                    x-kubernetes-int-or-string: true
                                type: object
                              scaleUp:
                                properties:
                                  policies:
                                    items:
                                      properties:
                                        periodSeconds:
                                          format: int32
                                          type: integer
                                        type:
                                          type: string
                                        value:
                                          format: int32
                                          type: integer
                                      type: object
                                    type: array
                                  selectPolicy:
                                    type: string
                                  stabilizationWindowSeconds:
                                    format: int32
                                    type: integer
                                  tolerance:
                                    x-kubernetes-int-or-string: true
                                type: object
                            type: object
                          maxReplicas:
                            description: The most pods. Required.
                            format: int32
                            type: integer
                          metrics:
                            description: "What to scale on. Default: 80% CPU utilisation."
                            items:
                              properties:
                                containerResource:
                                  properties:
                                    container:
                                      type: string
                                    name:
                                      type: string
                                    target:
                                      properties:
                                        averageUtilization:
                                          format: int32
                                          type: integer
                                        averageValue:
                                          x-kubernetes-int-or-string: true
                                        type:
                                          type: string
                                        value:
                                          x-kubernetes-int-or-string: true
                                      type: object
                                  type: object
                                external:
                                  properties:
                                    metric:
                                      properties:
                                        name:
                                          type: string
                                        selector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                      type: object
                                    target:
                                      properties:
                                        averageUtilization:
                                          format: int32
                                          type: integer
                                        averageValue:
                                          x-kubernetes-int-or-string: true
                                        type:
                                          type: string
                                        value:
                                          x-kubernetes-int-or-string: true
                                      type: object
                                  type: object
                                object:
                                  properties:
                                    describedObject:
                                      properties:
                                        apiVersion:
                                          type: string
                                        kind:
                                          type: string
                                        name:
                                          type: string
                                      type: object
                                    metric:
                                      properties:
                                        name:
                                          type: string
                                        selector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                      type: object
                                    target:
                                      properties:
                                        averageUtilization:
                                          format: int32
                                          type: integer
                                        averageValue:
                                          x-kubernetes-int-or-string: true
                                        type:
                                          type: string
                                        value:
                                          x-kubernetes-int-or-string: true
                                      type: object
                                  type: object
                                pods:
                                  properties:
                                    metric:
                                      properties:
                                        name:
                                          type: string
                                        selector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                      type: object
                                    target:
                                      properties:
                                        averageUtilization:
                                          format: int32
                                          type: integer
                                        averageValue:
                                          x-kubernetes-int-or-string: true
                                        type:
                                          type: string
                                        value:
                                          x-kubernetes-int-or-string: true
                                      type: object
                                  type: object
                                resource:
                                  properties:
                                    name:
                                      type: string
                                    target:
                                      properties:
                                        averageUtilization:
                                          format: int32
                                          type: integer
                                        averageValue:
                                          x-kubernetes-int-or-string: true
                                        type:
                                          type: string
                                        value:
                                          x-kubernetes-int-or-string: true
                                      type: object
                                  type: object
                                type:
                                  type: string
                              type: object
                            type: array
                          minReplicas:
                            description: "The fewest pods. Default: 1."
                            format: int32
                            type: integer
                          name:
                            description: Its name.
                            type: string
                          patch:
                            description: >-
                              A last change to the whole object. Kind, namespace, owner and identity labels
                              stay Gatewright's.
                            properties:
                              type:
                                description: StrategicMerge (default) or JSONMerge.
                                type: string
                              value:
                                description: The patch.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                      envoyPDB:
                        description: A PodDisruptionBudget, with one of minAvailable and maxUnavailable.
                        properties:
                          maxUnavailable:
                            description: A number or a percentage.
                            x-kubernetes-int-or-string: true
                          minAvailable:
                            description: A number or a percentage.
                            x-kubernetes-int-or-string: true
                          name:
                            description: Its name.
                            type: string
                          patch:
                            description: >-
                              A last change to the whole object. Kind, namespace, owner and identity labels
                              stay Gatewright's.
                            properties:
                              type:
                                description: StrategicMerge (default) or JSONMerge.
                                type: string
                              value:
                                description: The patch.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                      envoyService:
                        description: The proxy's Service.
                        properties:
                          allocateLoadBalancerNodePorts:
                            description: Whether a LoadBalancer Service gets node ports.
                            type: boolean
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations.
                            type: object
                          externalTrafficPolicy:
                            description: "Default: Local."
                            enum:
                            - Local
                            - Cluster
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels. They never join the selector.
                            type: object
                          loadBalancerClass:
                            description: The load balancer implementation. A change recreates the Service.
                            type: string
                          loadBalancerIP:
                            description: The address to ask the load balancer for.
                            type: string
                          loadBalancerSourceRanges:
                            description: The client ranges that the load balancer admits.
                            items:
                              type: string
                            type: array
                          name:
                            description: Its name. A new name means a new load balancer.
                            type: string
                          patch:
                            description: >-
                              A last change to the whole object. Kind, namespace, owner and identity labels
                              stay Gatewright's.
                            properties:
                              type:
                                description: StrategicMerge (default) or JSONMerge.
                                type: string
                              value:
                                description: The patch.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          type:
                            description: "Default: LoadBalancer."
                            enum:
                            - LoadBalancer
                            - ClusterIP
                            - NodePort
                            type: string
                        type: object
                      envoyServiceAccount:
                        description: The pods' ServiceAccount.
                        properties:
                          name:
                            description: Its name. One that already exists is used as it is, and never edited or deleted.
                            type: string
                        type: object
                      useListenerPortAsContainerPort:
                        description: Bind ports below 1024 as they are, instead of adding 10000.
                        type: boolean
                    type: object
                  type:
                    description: Only Kubernetes is supported.
                    enum:
                    - Kubernetes
                    - Host
                    type: string
                type: object
              routingType:
                description: Endpoint (default) sends to pods; Service sends to the cluster IP.
                type: string
              shutdown:
                description: >-
                  How a pod stops. It keeps serving for the longer of the two durations, and asks
                  clients to reconnect.
                properties:
                  drainTimeout:
                    description: "Default: 60s."
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  healthCheckFailureDelay:
                    description: "How long it still passes a ClientTrafficPolicy's `healthCheck`. Default: 0s."
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  minDrainDuration:
                    description: "Default: 10s, or `drainTimeout` if that is shorter."
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                type: object
              telemetry:
                description: Metrics, access logs and tracing.
                properties:
                  accessLog:
                    description: "Access logs. Default: JSON on standard output."
                    properties:
                      disable:
                        description: Write none.
                        type: boolean
                      settings:
                        description: Logs to write instead of the default.
                        items:
                          description: One log.
                          properties:
                            format:
                              description: "The entries' format, in Envoy's command operators. Default: JSON with the usual fields."
                              properties:
                                json:
                                  additionalProperties:
                                    type: string
                                  description: Fields and their values.
                                  type: object
                                text:
                                  description: One line.
                                  type: string
                                type:
                                  description: Which of the other two fields is used.
                                  enum:
                                  - JSON
                                  - Text
                                  type: string
                              type: object
                            matches:
                              description: CEL expressions, which must all be true for an entry to be written.
                              items:
                                type: string
                              type: array
                            sinks:
                              description: Where it goes.
                              items:
                                description: One destination.
                                properties:
                                  als:
                                    description: >-
                                      Envoy's gRPC access log service. Its entries have fixed fields, whatever the
                                      format.
                                    properties:
                                      backendRef:
                                        description: "Not acted on: use backendRefs."
                                        properties:
                                          fallback:
                                            description: Send to it only while the others are unhealthy.
                                            type: boolean
                                          group:
                                            description: Empty, or gateway.envoyproxy.io for a Backend.
                                            type: string
                                          kind:
                                            description: "Default: Service."
                                            type: string
                                          name:
                                            description: The object's name.
                                            type: string
                                          namespace:
                                            description: "Default: the EnvoyProxy's namespace. Another needs a ReferenceGrant, unless this is a Service and the first entry."
                                            type: string
                                          port:
                                            description: A Service's port.
                                            maximum: 65535
                                            minimum: 0
                                            type: integer
                                          weight:
                                            description: "Its share of the exports. Default: 1."
                                            minimum: 0
                                            type: integer
                                        type: object
                                      backendRefs:
                                        description: Its Services or Backends.
                                        items:
                                          description: A Service or a Backend.
                                          properties:
                                            fallback:
                                              description: Send to it only while the others are unhealthy.
                                              type: boolean
                                            group:
                                              description: Empty, or gateway.envoyproxy.io for a Backend.
                                              type: string
                                            kind:
                                              description: "Default: Service."
                                              type: string
                                            name:
                                              description: The object's name.
                                              type: string
                                            namespace:
                                              description: "Default: the EnvoyProxy's namespace. Another needs a ReferenceGrant, unless this is a Service and the first entry."
                                              type: string
                                            port:
                                              description: A Service's port.
                                              maximum: 65535
                                              minimum: 0
                                              type: integer
                                            weight:
                                              description: "Its share of the exports. Default: 1."
                                              minimum: 0
                                              type: integer
                                          type: object
                                        type: array
                                      backendSettings:
                                        description: These fields of a BackendTrafficPolicy, for the connections to the collector.
                                        properties:
                                          circuitBreaker:
                                            x-kubernetes-preserve-unknown-fields: true
                                          connection:
                                            x-kubernetes-preserve-unknown-fields: true
                                          dns:
                                            x-kubernetes-preserve-unknown-fields: true
                                          healthCheck:
                                            x-kubernetes-preserve-unknown-fields: true
                                          http2:
                                            x-kubernetes-preserve-unknown-fields: true
                                          loadBalancer:
                                            x-kubernetes-preserve-unknown-fields: true
                                          proxyProtocol:
                                            x-kubernetes-preserve-unknown-fields: true
                                          retry:
                                            x-kubernetes-preserve-unknown-fields: true
                                          tcpKeepalive:
                                            x-kubernetes-preserve-unknown-fields: true
                                          timeout:
                                            x-kubernetes-preserve-unknown-fields: true
                                        type: object
                                      http:
                                        description: What HTTP entries also hold.
                                        properties:
                                          requestHeaders:
                                            description: Names of request headers.
                                            items:
                                              type: string
                                            type: array
                                          responseHeaders:
                                            description: Names of response headers.
                                            items:
                                              type: string
                                            type: array
                                          responseTrailers:
                                            description: Names of response trailers.
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      logName:
                                        description: "Default: the EnvoyProxy's NAMESPACE/NAME."
                                        type: string
                                      type:
                                        description: "HTTP or TCP: the kind of entries."
                                        type: string
                                    type: object
                                  file:
                                    description: A file in the container.
                                    properties:
                                      path:
                                        description: Its path, such as /dev/stdout.
                                        type: string
                                    type: object
                                  openTelemetry:
                                    description: OTLP over gRPC.
                                    properties:
                                      backendRef:
                                        description: "Refused: use backendRefs."
                                        properties:
                                          fallback:
                                            description: Send to it only while the others are unhealthy.
                                            type: boolean
                                          group:
                                            description: Empty, or gateway.envoyproxy.io for a Backend.
                                            type: string
                                          kind:
                                            description: "Default: Service."
                                            type: string
                                          name:
                                            description: The object's name.
                                            type: string
                                          namespace:
                                            description: "Default: the EnvoyProxy's namespace. Another needs a ReferenceGrant, unless this is a Service and the first entry."
                                            type: string
                                          port:
                                            description: A Service's port.
                                            maximum: 65535
                                            minimum: 0
                                            type: integer
                                          weight:
                                            description: "Its share of the exports. Default: 1."
                                            minimum: 0
                                            type: integer
                                        type: object
                                      backendRefs:
                                        description: The collector's Services or Backends.
                                        items:
                                          description: A Service or a Backend.
                                          properties:
                                            fallback:
                                              description: Send to it only while the others are unhealthy.
                                              type: boolean
                                            group:
                                              description: Empty, or gateway.envoyproxy.io for a Backend.
                                              type: string
                                            kind:
                                              description: "Default: Service."
                                              type: string
                                            name:
                                              description: The object's name.
                                              type: string
                                            namespace:
                                              description: "Default: the EnvoyProxy's namespace. Another needs a ReferenceGrant, unless this is a Service and the first entry."
                                              type: string
                                            port:
                                              description: A Service's port.
                                              maximum: 65535
                                              minimum: 0
                                              type: integer
                                            weight:
                                              description: "Its share of the exports. Default: 1."
                                              minimum: 0
                                              type: integer
                                          type: object
                                        type: array
                                      backendSettings:
                                        description: These fields of a BackendTrafficPolicy, for the connections to the collector.
                                        properties:
                                          circuitBreaker:
                                            x-kubernetes-preserve-unknown-fields: true
                                          connection:
                                            x-kubernetes-preserve-unknown-fields: true
                                          dns:
                                            x-kubernetes-preserve-unknown-fields: true
                                          healthCheck:
                                            x-kubernetes-preserve-unknown-fields: true
                                          http2:
                                            x-kubernetes-preserve-unknown-fields: true
                                          loadBalancer:
                                            x-kubernetes-preserve-unknown-fields: true
                                          proxyProtocol:
                                            x-kubernetes-preserve-unknown-fields: true
                                          retry:
                                            x-kubernetes-preserve-unknown-fields: true
                                          tcpKeepalive:
                                            x-kubernetes-preserve-unknown-fields: true
                                          timeout:
                                            x-kubernetes-preserve-unknown-fields: true
                                        type: object
                                      headers:
                                        description: Headers for each export.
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
                                        type: array
                                      host:
                                        description: The collector's host name, instead of backendRefs.
                                        type: string
                                      port:
                                        description: "The port at `host`. Default: 4317."
                                        maximum: 65535
                                        minimum: 0
                                        type: integer
                                      resourceAttributes:
                                        additionalProperties:
                                          type: string
                                        description: Attributes that describe the proxy.
                                        type: object
                                      resources:
                                        additionalProperties:
                                          type: string
                                        description: An older name for resourceAttributes.
                                        type: object
                                    type: object
                                  type:
                                    description: File, OpenTelemetry or ALS.
                                    enum:
                                    - File
                                    - OpenTelemetry
                                    - ALS
                                    type: string
                                type: object
                              type: array
                            type:
                              description: "Route logs requests, Listener connections, and Upstream each attempt at a backend. Default: requests, and connections that match no listener."
                              enum:
                              - Route
                              - Listener
                              - Upstream
                              type: string
                          type: object
                        type: array
                    type: object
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
                            type:
                              description: File.
                              type: string
                          type: object
                        type: array
                    type: object
                  metrics:
                    description: Envoy's statistics.
                    properties:
                      clusterStatName:
                        description: >-
                          With compatibility, a pattern for the names of clusters' statistics, such as
                          %ROUTE_NAME%.
                        type: string
                      enableGRPCStats:
                        description: "Statistics for each gRPC method. Default: none, or with Envoy Gateway compatibility those of GRPCRoutes."
                        type: boolean
                      enablePerEndpointStats:
                        description: Statistics for each endpoint.
                        type: boolean
                      enableRequestResponseSizesStats:
                        description: Histograms of request and response sizes.
                        type: boolean
                      enableVirtualHostStats:
                        description: Statistics for each hostname.
                        type: boolean
                      matches:
                        description: If set, only the statistics that match are kept.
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
                        type: array
                      prometheus:
                        description: "`/stats/prometheus` on the `metrics` port."
                        properties:
                          compression:
                            description: Compress the answer.
                            properties:
                              brotli:
                                description: No settings.
                                type: object
                              gzip:
                                description: No settings.
                                type: object
                              minContentLength:
                                description: The smallest answer to compress, in bytes.
                                x-kubernetes-int-or-string: true
                              type:
                                description: The codec.
                                enum:
                                - Gzip
                                - Brotli
                                - Zstd
                                type: string
                              zstd:
                                description: No settings.
                                type: object
                            type: object
                          disable:
                            description: Do not serve it.
                            type: boolean
                        type: object
                      sinks:
                        description: Collectors to push to.
                        items:
                          description: One collector.
                          properties:
                            openTelemetry:
                              description: OTLP over gRPC.
                              properties:
                                backendRef:
                                  description: "Refused: use backendRefs."
                                  properties:
                                    fallback:
                                      description: Send to it only while the others are unhealthy.
                                      type: boolean
                                    group:
                                      description: Empty, or gateway.envoyproxy.io for a Backend.
                                      type: string
                                    kind:
                                      description: "Default: Service."
                                      type: string
                                    name:
                                      description: The object's name.
                                      type: string
                                    namespace:
                                      description: "Default: the EnvoyProxy's namespace. Another needs a ReferenceGrant, unless this is a Service and the first entry."
                                      type: string
                                    port:
                                      description: A Service's port.
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    weight:
                                      description: "Its share of the exports. Default: 1."
                                      minimum: 0
                                      type: integer
                                  type: object
                                backendRefs:
                                  description: The collector's Services or Backends.
                                  items:
                                    description: A Service or a Backend.
                                    properties:
                                      fallback:
                                        description: Send to it only while the others are unhealthy.
                                        type: boolean
                                      group:
                                        description: Empty, or gateway.envoyproxy.io for a Backend.
                                        type: string
                                      kind:
                                        description: "Default: Service."
                                        type: string
                                      name:
                                        description: The object's name.
                                        type: string
                                      namespace:
                                        description: "Default: the EnvoyProxy's namespace. Another needs a ReferenceGrant, unless this is a Service and the first entry."
                                        type: string
                                      port:
                                        description: A Service's port.
                                        maximum: 65535
                                        minimum: 0
                                        type: integer
                                      weight:
                                        description: "Its share of the exports. Default: 1."
                                        minimum: 0
                                        type: integer
                                    type: object
                                  type: array
                                backendSettings:
                                  description: These fields of a BackendTrafficPolicy, for the connections to the collector.
                                  properties:
                                    circuitBreaker:
                                      x-kubernetes-preserve-unknown-fields: true
                                    connection:
                                      x-kubernetes-preserve-unknown-fields: true
                                    dns:
                                      x-kubernetes-preserve-unknown-fields: true
                                    healthCheck:
                                      x-kubernetes-preserve-unknown-fields: true
                                    http2:
                                      x-kubernetes-preserve-unknown-fields: true
                                    loadBalancer:
                                      x-kubernetes-preserve-unknown-fields: true
                                    proxyProtocol:
                                      x-kubernetes-preserve-unknown-fields: true
                                    retry:
                                      x-kubernetes-preserve-unknown-fields: true
                                    tcpKeepalive:
                                      x-kubernetes-preserve-unknown-fields: true
                                    timeout:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                headers:
                                  description: Headers for each export.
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
                                  type: array
                                host:
                                  description: The collector's host name, instead of backendRefs.
                                  type: string
                                port:
                                  description: "The port at `host`. Default: 4317."
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                reportCountersAsDeltas:
                                  description: Report counters as deltas.
                                  type: boolean
                                reportHistogramsAsDeltas:
                                  description: Report histograms as deltas.
                                  type: boolean
                                resourceAttributes:
                                  additionalProperties:
                                    type: string
                                  description: Attributes that describe the proxy.
                                  type: object
                              type: object
                            type:
                              description: OpenTelemetry.
                              enum:
                              - OpenTelemetry
                              type: string
                          type: object
                        type: array
                    type: object
                  requestID:
                    description: Envoy's x-request-id.
                    properties:
                      tracing:
                        description: >-
                          PackAndSample (default), Pack, Sample or Disable. Pack writes the decision to
                          trace into the ID, and Sample takes it from the ID. Without Sample, Envoy ignores
                          the sampling rates.
                        type: string
                    type: object
                  tracing:
                    description: "Tracing. Default: none."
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
                            literal:
                              description: Fixed text.
                              properties:
                                value:
                                  description: The text.
                                  type: string
                              type: object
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
                            type:
                              description: "Default: Literal."
                              enum:
                              - Literal
                              - Environment
                              - RequestHeader
                              type: string
                          type: object
                        description: Span tags from a literal, the environment or a header.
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
                      provider:
                        description: Where spans go.
                        properties:
                          backendRef:
                            description: "Refused: use backendRefs."
                            properties:
                              fallback:
                                description: Send to it only while the others are unhealthy.
                                type: boolean
                              group:
                                description: Empty, or gateway.envoyproxy.io for a Backend.
                                type: string
                              kind:
                                description: "Default: Service."
                                type: string
                              name:
                                description: The object's name.
                                type: string
                              namespace:
                                description: "Default: the EnvoyProxy's namespace. Another needs a ReferenceGrant, unless this is a Service and the first entry."
                                type: string
                              port:
                                description: A Service's port.
                                maximum: 65535
                                minimum: 0
                                type: integer
                              weight:
                                description: "Its share of the exports. Default: 1."
                                minimum: 0
                                type: integer
                            type: object
                          backendRefs:
                            description: The collector's Services or Backends.
                            items:
                              description: A Service or a Backend.
                              properties:
                                fallback:
                                  description: Send to it only while the others are unhealthy.
                                  type: boolean
                                group:
                                  description: Empty, or gateway.envoyproxy.io for a Backend.
                                  type: string
                                kind:
                                  description: "Default: Service."
                                  type: string
                                name:
                                  description: The object's name.
                                  type: string
                                namespace:
                                  description: "Default: the EnvoyProxy's namespace. Another needs a ReferenceGrant, unless this is a Service and the first entry."
                                  type: string
                                port:
                                  description: A Service's port.
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                weight:
                                  description: "Its share of the exports. Default: 1."
                                  minimum: 0
                                  type: integer
                              type: object
                            type: array
                          backendSettings:
                            description: These fields of a BackendTrafficPolicy, for the connections to the collector.
                            properties:
                              circuitBreaker:
                                x-kubernetes-preserve-unknown-fields: true
                              connection:
                                x-kubernetes-preserve-unknown-fields: true
                              dns:
                                x-kubernetes-preserve-unknown-fields: true
                              healthCheck:
                                x-kubernetes-preserve-unknown-fields: true
                              http2:
                                x-kubernetes-preserve-unknown-fields: true
                              loadBalancer:
                                x-kubernetes-preserve-unknown-fields: true
                              proxyProtocol:
                                x-kubernetes-preserve-unknown-fields: true
                              retry:
                                x-kubernetes-preserve-unknown-fields: true
                              tcpKeepalive:
                                x-kubernetes-preserve-unknown-fields: true
                              timeout:
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          host:
                            description: The collector's host name, instead of backendRefs.
                            type: string
                          openTelemetry:
                            description: Settings for OpenTelemetry.
                            properties:
                              headers:
                                description: Headers for each export.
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
                                type: array
                              resourceAttributes:
                                additionalProperties:
                                  type: string
                                description: Attributes that describe the proxy.
                                type: object
                              sampler:
                                description: Decides which traces are exported, instead of samplingRate and samplingFraction.
                                properties:
                                  samplingPercentage:
                                    description: "For a ratio. Default: all."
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
                                  type:
                                    description: >-
                                      AlwaysOn (default), AlwaysOff or TraceIdRatio. With ParentBased before it, a
                                      request's parent span decides if there is one.
                                    type: string
                                type: object
                            type: object
                          port:
                            description: "The port at `host`. Default: 4317."
                            maximum: 65535
                            minimum: 0
                            type: integer
                          serviceName:
                            description: "Default: GATEWAY.NAMESPACE, or the class's name for a merged fleet."
                            type: string
                          type:
                            description: "Default: OpenTelemetry."
                            enum:
                            - OpenTelemetry
                            - Zipkin
                            - Datadog
                            type: string
                          zipkin:
                            description: Settings for Zipkin.
                            properties:
                              disableSharedSpanContext:
                                description: Give client and server separate spans.
                                type: boolean
                              enable128BitTraceId:
                                description: Use 128-bit trace IDs.
                                type: boolean
                            type: object
                        type: object
                      samplingFraction:
                        description: The share of requests to trace, instead of samplingRate.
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
                      samplingRate:
                        description: "The percentage of requests to trace. Default: 100."
                        maximum: 100
                        minimum: 0
                        type: integer
                      spanName:
                        description: Span names, in Envoy's command operators.
                        properties:
                          client:
                            description: For the span towards the backend.
                            type: string
                          server:
                            description: For the span of the request.
                            type: string
                        type: object
                      tags:
                        additionalProperties:
                          type: string
                        description: Span tags, in Envoy's command operators.
                        type: object
                    type: object
                type: object
            type: object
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
