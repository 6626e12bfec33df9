//! The list of features.

use super::feature::Feature;

macro_rules! features {
    ($($name:ident = $path:literal,)*) => {
        $(#[path = $path] pub mod $name;)*

        pub const ALL: &[Feature] = &[$($name::FEATURE),*];
    };
}

// Features run in this order, and their filters stand in the row in this order.
features! {
    proxy_protocol = "client/proxy_protocol.rs",
    connection = "client/connection.rs",
    client_timeout = "client/timeout.rs",
    client_ip = "client/client_ip.rs",
    client_headers = "client/headers.rs",
    path = "client/path.rs",
    health_check = "client/health_check.rs",
    client_tls = "client/tls.rs",
    client_keepalive = "client/keepalive.rs",
    client_http1 = "client/http1.rs",
    client_http2 = "client/http2.rs",
    http3 = "client/http3.rs",
    scheme = "client/scheme.rs",
    response_override = "backend/response_override.rs",
    fault = "backend/fault.rs",
    cors_policy = "security/cors.rs",
    cors = "route_filter/cors.rs",
    geoip = "security/geoip.rs",
    extensions = "extension/entries.rs",
    security_naming = "security/naming.rs",
    csrf = "security/csrf.rs",
    ext_auth = "security/ext_auth.rs",
    api_key = "security/api_key.rs",
    basic_auth = "security/basic_auth.rs",
    oidc = "security/oidc.rs",
    jwt = "security/jwt.rs",
    external_auth = "route_filter/external_auth.rs",
    rerouting = "security/rerouting.rs",
    session_persistence = "route_filter/session_persistence.rs",
    request_buffer = "backend/request_buffer.rs",
    lua = "extension/lua.rs",
    ext_proc = "extension/ext_proc.rs",
    download = "extension/download.rs",
    wasm = "extension/wasm.rs",
    dynamic_module = "extension/dynamic_module.rs",
    reroute_guard = "security/reroute_guard.rs",
    authorization = "security/authorization.rs",
    rate_limit = "backend/rate_limit.rs",
    bandwidth = "backend/bandwidth.rs",
    grpc_web = "client/grpc_web.rs",
    credential_injection = "route_filter/credential_injection.rs",
    compression = "backend/compression.rs",
    dynamic_resolver = "backend/dynamic_resolver.rs",
    upgrade = "backend/upgrade.rs",
    telemetry = "backend/telemetry.rs",
    load_balancer = "backend/load_balancer.rs",
    backend_health = "backend/health_check.rs",
    circuit_breaker = "backend/circuit_breaker.rs",
    backend_connection = "backend/connection.rs",
    backend_protocol = "backend/protocol.rs",
    admission_control = "backend/admission_control.rs",
    dns = "backend/dns.rs",
    routing_type = "backend/routing_type.rs",
    retry = "backend/retry.rs",
    backend_timeout = "backend/timeout.rs",
}
