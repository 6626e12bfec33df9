# Generated from the Rust types by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: envoypatchpolicies.gateway.envoyproxy.io
spec:
  group: gateway.envoyproxy.io
  names:
    categories:
    - envoy-gateway
    kind: EnvoyPatchPolicy
    plural: envoypatchpolicies
    shortNames:
    - epp
    singular: envoypatchpolicy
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
          Edits to Envoy's own configuration. They apply whole or not at all, and only if
          the installer has enabled them.
        properties:
          spec:
            description: >-
              Edits to Envoy's own configuration. They apply whole or not at all, and only if
              the installer has enabled them.
            properties:
              jsonPatches:
                description: They apply in this order.
                items:
                  description: One edit. An add with no path creates the resource.
                  properties:
                    name:
                      description: The resource's name in Envoy Gateway.
                      type: string
                    operation:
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
                      x-kubernetes-preserve-unknown-fields: true
                    type:
                      description: >-
                        The type URL of a Listener, RouteConfiguration, Cluster, ClusterLoadAssignment
                        or Secret.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              priority:
                description: "Of the policies on one target, the lowest applies first, and of equal ones the oldest. Default: 0."
                format: int32
                type: integer
              targetRef:
                description: A Gateway in this namespace, or the GatewayClass if its Gateways are merged.
                properties:
                  group:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                required:
                - kind
                - name
                type: object
                x-kubernetes-preserve-unknown-fields: true
              type:
                description: JSONPatch.
                enum:
                - JSONPatch
                type: string
            required:
            - targetRef
            - type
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
