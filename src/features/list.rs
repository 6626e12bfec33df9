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
    cors = "route_filter/cors.rs",
    jwt = "security/jwt.rs",
    retry = "backend/retry.rs",
    backend_timeout = "backend/timeout.rs",
}
