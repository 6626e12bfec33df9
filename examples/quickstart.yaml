# A Gateway, the shape of its proxy, a route, and a backend that answers it.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: eg
spec:
  provider:
    type: Kubernetes
    kubernetes:
      envoyDeployment:
        replicas: 1
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: eg
spec:
  gatewayClassName: gatewright
  infrastructure:
    parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, name: eg}
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: backend
spec:
  parentRefs: [{name: eg}]
  rules:
    - backendRefs: [{name: backend, port: 80}]
---
apiVersion: v1
kind: Service
metadata:
  name: backend
spec:
  selector: {app: backend}
  ports: [{port: 80, targetPort: 8080}]
---
# The backend is an Envoy with a fixed answer, so that there is no other image to pull.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: backend
spec:
  selector:
    matchLabels: {app: backend}
  template:
    metadata:
      labels: {app: backend}
    spec:
      containers:
        - name: backend
          image: docker.io/envoyproxy/envoy:distroless-v1.39.3
          command: [envoy, --concurrency, "1", --log-level, warn, --disable-hot-restart, --config-yaml]
          args:
            - |
              static_resources:
                listeners:
                  - address: {socket_address: {address: "$(POD_IP)", port_value: 8080}}
                    filter_chains:
                      - filters:
                          - name: http
                            typed_config:
                              "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                              stat_prefix: backend
                              route_config:
                                virtual_hosts:
                                  - name: backend
                                    domains: ["*"]
                                    routes:
                                      - match: {prefix: /}
                                        direct_response: {status: 200, body: {inline_string: "Hello from the backend\n"}}
                              http_filters:
                                - name: router
                                  typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          readinessProbe:
            httpGet: {port: 8080}
            periodSeconds: 2
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
