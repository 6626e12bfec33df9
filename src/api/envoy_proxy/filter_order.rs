//! `spec.filterOrder`.

use crate::api::section;

section! {
    /// Moves all HTTP filters of one type.
    FilterPosition {
        /// The type to move, such as envoy.filters.http.lua.
        name: String,
        /// It then runs just before this type.
        before: String,
        /// It then runs just after this type.
        after: String,
    }
}

/// Starts the name of each type.
const PREFIX: &str = "envoy.filters.http.";

pub(crate) const MOVABLE: [&str; 25] = [
    "api_key_auth",
    "bandwidth_limit",
    "basic_auth",
    "buffer",
    "compressor",
    "cors",
    "csrf",
    "custom_response",
    "dynamic_modules",
    "ext_authz",
    "ext_proc",
    "fault",
    "geoip",
    "grpc_stats",
    "grpc_web",
    "header_mutation",
    "health_check",
    "jwt_authn",
    "local_ratelimit",
    "lua",
    "oauth2",
    "ratelimit",
    "rbac",
    "stateful_session",
    "wasm",
];

/// The first two are part of a backend's cluster.
const LAST: [&str; 3] = ["credential_injector", "dynamic_forward_proxy", "router"];

/// An entry that can be followed. Its types are without [`PREFIX`].
#[derive(Clone, Copy)]
pub(crate) struct Move<'a> {
    pub r#type: &'a str,
    pub place: Place<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Before(&'a str),
    After(&'a str),
    Last,
}

impl FilterPosition {
    /// The error says why it has no effect.
    pub(crate) fn read(&self) -> Result<Move<'_>, &'static str> {
        let r#type = known(&self.name)?;
        if LAST.contains(&r#type) {
            return Err("that filter always runs last");
        }
        let (other, place): (_, fn(_) -> _) = match (&*self.before, &*self.after) {
            (other, "") if !other.is_empty() => (known(other)?, Place::Before),
            ("", other) if !other.is_empty() => (known(other)?, Place::After),
            _ => return Err("it needs exactly one of before and after"),
        };
        let place = if LAST.contains(&other) {
            Place::Last
        } else {
            place(other)
        };
        Ok(Move { r#type, place })
    }
}

fn known(name: &str) -> Result<&str, &'static str> {
    let r#type = name.strip_prefix(PREFIX);
    let r#type = r#type.filter(|it| MOVABLE.contains(it) || LAST.contains(it));
    r#type.ok_or("it names an unknown type of filter")
}
