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
              apiKeyAuth:
                description: Requests need a client's API key.
                properties:
                  credentialRefs:
                    description: >-
                      Secrets, in which each key is a client's name and its value the client's API
                      key.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  extractFrom:
                    description: Where the API key is. The first place that a request has counts.
                    items:
                      description: Parts of a request.
                      properties:
                        cookies:
                          description: Names of cookies.
                          items:
                            type: string
                          type: array
                        headers:
                          description: Names of headers. A "Bearer " before the key is ignored.
                          items:
                            type: string
                          type: array
                        params:
                          description: Names of query parameters.
                          items:
                            type: string
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  forwardClientIDHeader:
                    description: The request header that gets the client's name.
                    type: string
                  sanitize:
                    description: Keep the API key from the backend.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              authorization:
                description: Who may ask for what. On TCP and TLS routes only clientCIDRs can be used.
                properties:
                  defaultAction:
                    description: "For a request that none matches. Default: Deny."
                    enum:
                    - Deny
                    - Allow
                    type: string
                  rules:
                    description: The first that matches decides.
                    items:
                      description: It matches a request that all of its parts match.
                      properties:
                        action:
                          description: Allow, or Deny with 403.
                          enum:
                          - Deny
                          - Allow
                          type: string
                        cel:
                          description: A CEL expression over Envoy's request attributes, which has to be true.
                          type: string
                        name:
                          description: For access logs.
                          type: string
                        operation:
                          description: What a request asks for.
                          properties:
                            methods:
                              description: Any of these.
                              items:
                                type: string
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
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        principal:
                          description: Who sends a request.
                          properties:
                            clientCIDRs:
                              description: The client's address is in any of these.
                              items:
                                type: string
                              type: array
                            clientIPGeoLocations:
                              description: The client is in any of these.
                              items:
                                description: >-
                                  All of its fields have to match. Each needs its database in the EnvoyProxy's
                                  geoIP.
                                properties:
                                  anonymous:
                                    description: Whether the address hides a client.
                                    properties:
                                      isAnonymous:
                                        description: In any way.
                                        type: boolean
                                      isHosting:
                                        description: It is a hosting provider's.
                                        type: boolean
                                      isProxy:
                                        description: It is a public proxy's.
                                        type: boolean
                                      isTor:
                                        description: It is a Tor exit's.
                                        type: boolean
                                      isVPN:
                                        description: It is a VPN's.
                                        type: boolean
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  asn:
                                    description: The number of the autonomous system.
                                    minimum: 0
                                    type: integer
                                  city:
                                    description: Its English name.
                                    type: string
                                  country:
                                    description: An ISO 3166-1 code, such as DE.
                                    type: string
                                  isp:
                                    description: The name of the internet service provider.
                                    type: string
                                  region:
                                    description: An ISO 3166-2 code, without the country's.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            headers:
                              description: The request has all of these.
                              items:
                                description: A request header.
                                properties:
                                  name:
                                    description: The header's name.
                                    type: string
                                  values:
                                    description: Its value is any of these.
                                    items:
                                      type: string
                                    type: array
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            jwt:
                              description: A token that a provider in jwt has accepted.
                              properties:
                                claims:
                                  description: It has all of these.
                                  items:
                                    description: A claim of a token.
                                    properties:
                                      name:
                                        description: The claim's name, with dots for a nested one.
                                        type: string
                                      valueType:
                                        description: "Default: String."
                                        enum:
                                        - String
                                        - StringArray
                                        type: string
                                      values:
                                        description: It is, or has, any of these.
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                provider:
                                  description: The provider's name.
                                  type: string
                                scopes:
                                  description: Its `scope` or `scp` has all of these.
                                  items:
                                    type: string
                                  type: array
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              basicAuth:
                description: Requests need a user's name and password.
                properties:
                  forwardUsernameHeader:
                    description: The request header that gets the user's name.
                    type: string
                  users:
                    description: A Secret with an htpasswd file under `.htpasswd`, as `htpasswd -s` writes it.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              cors:
                description: >-
                  What browsers may ask for on behalf of other sites. The proxy answers
                  preflights itself.
                properties:
                  allowCredentials:
                    description: Allow requests with cookies or other credentials.
                    type: boolean
                  allowHeaders:
                    description: Names of request headers, or `*`.
                    items:
                      type: string
                    type: array
                  allowMethods:
                    description: Methods, or `*`.
                    items:
                      type: string
                    type: array
                  allowOrigins:
                    description: Such as `https://*.example.com`, or `*`.
                    items:
                      type: string
                    type: array
                  exposeHeaders:
                    description: The response headers that scripts may read.
                    items:
                      type: string
                    type: array
                  maxAge:
                    description: How long a browser keeps a preflight's answer.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              csrf:
                description: >-
                  A POST, PUT, PATCH or DELETE needs an Origin or Referer with the request's own
                  host and port.
                properties:
                  additionalOrigins:
                    description: >-
                      Other origins to allow, such as `https://*.example.com`. The scheme does not
                      count.
                    items:
                      type: string
                    type: array
                  shadowFraction:
                    description: "The share of requests that are only counted, and never refused. Default: none."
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
                type: object
                x-kubernetes-preserve-unknown-fields: true
              extAuth:
                description: A service decides on each request. It needs exactly one of grpc and http.
                properties:
                  bodyToExtAuth:
                    description: Send the request's body too.
                    properties:
                      maxRequestBytes:
                        description: A larger one gets 413.
                        minimum: 0
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  contextExtensions:
                    description: Further values for a gRPC service.
                    items:
                      description: A name, with a value or a reference to one.
                      properties:
                        name:
                          description: The entry's name.
                          type: string
                        type:
                          description: "Which of the other two fields has the value. Default: Value."
                          enum:
                          - Value
                          - ValueRef
                          type: string
                        value:
                          description: The value.
                          type: string
                        valueRef:
                          description: A key of a ConfigMap or Secret in this namespace.
                          properties:
                            group:
                              description: The core group.
                              type: string
                            key:
                              description: The key in it.
                              type: string
                            kind:
                              description: ConfigMap or Secret.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  failOpen:
                    description: Serve the request if the service fails or cannot be reached.
                    type: boolean
                  grpc:
                    description: A service that speaks Envoy's authorization protocol.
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
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  headersToExtAuth:
                    description: "The request headers to send. Default: all over gRPC, and only Host and Authorization over HTTP."
                    items:
                      type: string
                    type: array
                  http:
                    description: >-
                      A service that allows a request by answering 200. Any other answer goes to the
                      client.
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
                      headersToBackend:
                        description: The headers of its answer that are set on the request.
                        items:
                          type: string
                        type: array
                      path:
                        description: Goes before the request's path.
                        type: string
                      pathOverride:
                        description: Replaces the request's path.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  includeRouteMetadata:
                    description: >-
                      Tell a gRPC service the route's kind, name and gateway.envoyproxy.io/
                      annotations.
                    type: boolean
                  recomputeRoute:
                    description: Look for the route again, with the headers that the service has set.
                    type: boolean
                  statusOnError:
                    description: "The status if it does, without failOpen. Default: 403."
                    format: int32
                    type: integer
                  timeout:
                    description: "How long to wait for the decision. Default: 10s."
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
                          description: Look for the route again, with the headers from claimToHeaders.
                          type: boolean
                        remoteJWKS:
                          description: Keys that the proxy fetches.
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
                              description: >-
                                What to ask in place of the URL's host. TLS to a Service needs a
                                BackendTLSPolicy.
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
                              description: How to ask, in a BackendTrafficPolicy's fields.
                              x-kubernetes-preserve-unknown-fields: true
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
              oidc:
                description: Browsers have to log in with an identity provider.
                properties:
                  clientID:
                    description: The proxy's name at the provider.
                    type: string
                  clientIDRef:
                    description: A Secret that has it under `client-id`.
                    x-kubernetes-preserve-unknown-fields: true
                  clientSecret:
                    description: A Secret that has the proxy's password under `client-secret`.
                    x-kubernetes-preserve-unknown-fields: true
                  cookieConfig:
                    description: Attributes of all the cookies.
                    properties:
                      sameSite:
                        description: "Default: no such attribute."
                        enum:
                        - Lax
                        - Strict
                        - None
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  cookieDomain:
                    description: "Send the cookies to this domain and all under it. Default: only the request's host."
                    type: string
                  cookieNames:
                    description: Names for the cookies that a backend or script may want to read.
                    properties:
                      accessToken:
                        description: "Default: AccessToken- and a hash of the policy's UID."
                        type: string
                      idToken:
                        description: "Default: IdToken- and that hash."
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  csrfTokenTTL:
                    description: "How long a login may take. Default: 10m."
                    type: string
                  defaultRefreshTokenTTL:
                    description: "How long a refresh token lasts if it does not say. Default: a week."
                    type: string
                  defaultTokenTTL:
                    description: How long a token lasts if the provider does not say.
                    type: string
                  denyRedirect:
                    description: Requests that get 401 in place of a redirect, such as a script's.
                    properties:
                      headers:
                        description: A request has any of these.
                        items:
                          description: A request header.
                          properties:
                            name:
                              description: The header's name.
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
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  disableTokenEncryption:
                    description: Keep the tokens in their cookies as they are.
                    type: boolean
                  forwardAccessToken:
                    description: Pass the access token to the backend, in Authorization.
                    type: boolean
                  forwardIDToken:
                    description: Pass the ID token to the backend.
                    properties:
                      header:
                        description: The request header that gets it.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  logoutPath:
                    description: "It has to match a route of this policy. Default: /logout."
                    type: string
                  passThroughAuthHeader:
                    description: Leave a request that has a token in one of jwt's headers to jwt.
                    type: boolean
                  provider:
                    description: The identity provider.
                    properties:
                      authorizationEndpoint:
                        description: Where browsers log in.
                        type: string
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
                        description: >-
                          What the proxy calls in place of the token endpoint's host. The controller
                          trusts its CA too.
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
                      endSessionEndpoint:
                        description: Where browsers go after they have logged out.
                        type: string
                      issuer:
                        description: >-
                          Its URL. The controller asks it for the endpoints, unless the next two are both
                          set.
                        type: string
                      tokenEndpoint:
                        description: Where the proxy gets tokens.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  redirectURL:
                    description: "Where the provider sends the browser back to. It has to match a route of this policy. Default: /oauth2/callback on the request's scheme and host."
                    type: string
                  refreshToken:
                    description: "Renew a session that has ended with its refresh token. Default: true."
                    type: boolean
                  resources:
                    description: The resource indicators of RFC 8707.
                    items:
                      type: string
                    type: array
                  scopes:
                    description: What to ask for besides `openid`.
                    items:
                      type: string
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
