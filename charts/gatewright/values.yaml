image:
  # The image built from this repository's Dockerfile.
  repository: gatewright
  # Default: the chart's appVersion.
  tag: ""
  # sha256:... It decides which image runs, whatever the tag.
  digest: ""
  pullPolicy: IfNotPresent
# For the controller and the rate limit service, as [{name: ...}]. Proxies use proxy.imagePullSecrets.
imagePullSecrets: []

crds:
  # Creates the gateway.envoyproxy.io CRDs that are missing. Turn this off if something else installs them.
  enabled: true
  # Also overwrites those that exist, at each upgrade. Never set this beside Envoy Gateway.
  update: false

# Every replica serves proxies; one holds the Lease and writes.
replicas: 1

controllerName: gatewright.dev/controller
gatewayClass:
  create: true
  name: gatewright
  # An EnvoyProxy for all of the class's Gateways: {name: ..., namespace: ...}.
  parametersRef: {}

proxy:
  # For proxies whose EnvoyProxy names no image. A change rolls those proxies.
  image: docker.io/envoyproxy/envoy:distroless-v1.39.3
  # The app.kubernetes.io/managed-by label of pods and, with compatibility, of all generated objects.
  # A change rolls every proxy.
  managedBy: gatewright
  # Added to every proxy's pods, as [{name: ...}]. Each Secret must be in each namespace where a proxy
  # runs. A change rolls every proxy.
  imagePullSecrets: []
  # Has the Prometheus Operator scrape the proxies.
  podMonitor:
    enabled: false
    labels: {}

# Where proxies run: gateway (the Gateway's namespace) or controller (this release's).
proxyNamespace: gateway
# hashed (envoy-NAMESPACE-GATEWAY-HASH) or gateway (the Gateway's own name, in its namespace).
proxyNames: hashed
# Lets a Gateway's own EnvoyProxy shape a proxy in the controller's namespace. Its author can then
# act as the controller.
allowGatewayParameters: false

# Defaults for the gatewright.dev/recreate, gatewright.dev/selector and gatewright.dev/keep-address annotations.
recreate: Always
selector: PodLabels
keepAddress: false

# The ranges that a Service's externalIPs may come from.
externalIPRanges: []

# Namespaces to watch, with Roles instead of a ClusterRole. Empty is all. One that does not exist
# yet is left out until the next upgrade.
watchNamespaces: []
# Gateways to serve, as NAMESPACE/NAME. Empty is all.
gateways: []

# Whose names and behaviour to follow where the two differ: none, envoy-gateway or envoy-gateway-v2.
compatibility: none

features:
  # Lets routes and policies refer to a Backend, whose author can then reach any address that the proxy can.
  backend: false
  # Lets a Secret refer to an SDS server in the proxy's pod, whose secrets its author can then use.
  sdsSecretRef: false
  # Lets an EnvoyExtensionPolicy run Lua in the proxy.
  lua: false
  # Applies EnvoyPatchPolicies, which can change anything in a proxy and read its secrets. Needs `compatibility`.
  envoyPatchPolicy: false

# The service that counts global rate limits.
rateLimit:
  enabled: false
  redis:
    # HOST:PORT
    url: ""
  # How long a request waits for the service. After that it is served, or with failClosed gets 500.
  timeout: 100ms
  failClosed: false
  image: docker.io/envoyproxy/ratelimit:17b1956c
  replicas: 1
  # Further settings of the service, such as REDIS_AUTH and REDIS_TLS, as a container's env.
  env: []
  resources:
    requests:
      cpu: 50m
      memory: 64Mi

# The namespace of a stopped Envoy Gateway whose proxies are to be adopted.
takeOverFrom: ""

# What one tenant or client may cost; see Limits in docs/security.md. For example: {routeSize: 8Mi}.
limits: {}

clusterDomain: cluster.local
caLifetime: 8760h
leaseDuration: 15s
resync: 10m
log:
  # text or json
  format: text
  level: info

# The request is for 5,000 routes with their certificates and policies, or for 1,000 Gateways.
resources:
  requests:
    cpu: 50m
    memory: 96Mi
  limits:
    memory: 256Mi

# Variables for the controller, as a container's env.
extraEnv: []
# For the chart's objects and their pods, apart from CRDs. They are in no selector, and not on proxies.
extraLabels: {}
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  # Any UID works. Set this to null where the platform assigns one.
  runAsUser: 65532
  seccompProfile:
    type: RuntimeDefault
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""

podDisruptionBudget:
  enabled: false
  maxUnavailable: 1
networkPolicy:
  # Admits xDS only from proxy pods and the rate limit service. Proxies on the host network need a peer in extraXdsPeers.
  enabled: false
  extraXdsPeers: []
  # Who may reach /metrics. Empty is anyone.
  metricsPeers: []
# Has the Prometheus Operator scrape the controller.
podMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
# Grafana dashboards, as ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  # Default: the release's.
  namespace: ""
  # What the sidecar selects on. Default: {grafana_dashboard: "1"}.
  labels: {}
  annotations: {}
