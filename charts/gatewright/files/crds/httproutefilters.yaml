# Generated from the Rust types by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: httproutefilters.gateway.envoyproxy.io
spec:
  group: gateway.envoyproxy.io
  names:
    categories:
    - envoy-gateway
    kind: HTTPRouteFilter
    plural: httproutefilters
    shortNames:
    - hrf
    singular: httproutefilter
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          What Gateway API's own filters cannot do. Routes in this namespace name it in an
          `ExtensionRef` filter.
        properties:
          spec:
            description: |-
              What Gateway API's own filters cannot do. Routes in this namespace name it in an
              `ExtensionRef` filter.
            properties:
              credentialInjection:
                description: Adds a secret header to requests for the backend.
                properties:
                  credential:
                    description: The header's value.
                    properties:
                      valueRef:
                        description: |-
                          A Secret with the whole value under `credential`. In another namespace, it needs a
                          ReferenceGrant.
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  header:
                    description: "The header's name. Default: Authorization."
                    type: string
                  overwrite:
                    description: "Whether it replaces a value that the request has. Default: false."
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              directResponse:
                description: Answers in place of the backend.
                properties:
                  body:
                    description: "The body. Default: none."
                    properties:
                      inline:
                        description: The text itself.
                        type: string
                      type:
                        description: Which of the other two fields has it.
                        enum:
                        - Inline
                        - ValueRef
                        type: string
                      valueRef:
                        description: >-
                          A ConfigMap in this namespace, with the body under `response.body` or as its
                          only value.
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  contentType:
                    description: "The Content-Type header. Default: text/plain."
                    type: string
                  header:
                    description: More response headers.
                    properties:
                      add:
                        description: Each joins the header's other values.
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
                        description: Must be empty.
                        items:
                          type: string
                        type: array
                      set:
                        description: Each replaces the header's other values.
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
                  statusCode:
                    description: "From 200 to 599, and for a GRPCRoute at least 300. Default: 200."
                    format: int64
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              matches:
                description: A request must meet one of these, as well as one of the rule's own matches.
                items:
                  description: One way for a request to match.
                  properties:
                    cookies:
                      description: All of them must match.
                      items:
                        description: A cookie that a request must have.
                        properties:
                          name:
                            description: The cookie's name.
                            maxLength: 256
                            minLength: 1
                            type: string
                          type:
                            description: How the value is compared.
                            enum:
                            - Exact
                            - RegularExpression
                            type: string
                          value:
                            description: Its value, or an RE2 expression for all of it.
                            maxLength: 4096
                            minLength: 1
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 16
                      minItems: 1
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 8
                type: array
              urlRewrite:
                description: Changes a request's host or path on its way to the backend.
                properties:
                  appendXForwardedHost:
                    description: "Whether X-Forwarded-Host gets the host that is replaced. Default: true."
                    type: boolean
                  hostname:
                    description: Where the new Host header comes from.
                    properties:
                      header:
                        description: "For the type Header: the header's name."
                        type: string
                      pathRegex:
                        description: "For the type PathRegex: what makes a host of the path."
                        properties:
                          pattern:
                            description: An RE2 expression.
                            minLength: 1
                            type: string
                          substitution:
                            description: What replaces each match. `\1` to `\9` stand for the pattern's groups.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type:
                        description: A request header, the backend's DNS name, or the request's path.
                        enum:
                        - Header
                        - Backend
                        - PathRegex
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  path:
                    description: The change to the path. The query stays.
                    properties:
                      replaceRegexMatch:
                        description: Replaces each part of the path that matches.
                        properties:
                          pattern:
                            description: An RE2 expression.
                            minLength: 1
                            type: string
                          substitution:
                            description: What replaces each match. `\1` to `\9` stand for the pattern's groups.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type:
                        description: There is only one.
                        enum:
                        - ReplaceRegexMatch
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
