//! What a policy or filter asks of clients, as far as others than its own filters need to know.

use std::sync::Arc;

use envoy_types::pb::google::protobuf::Any;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checks {
    /// Differs whenever they do.
    pub name: Arc<str>,
    /// They ask for credentials, which only HTTP has.
    pub has_login: bool,
    pub rules: Rules,
    /// The route is looked for again once they have passed.
    pub reroutes: bool,
    /// They run users' code, which can have the route looked for again.
    pub may_change_route: bool,
    /// They need to know where the client is.
    pub locates_client: bool,
    pub read_route_metadata: bool,
}

/// An `authorization`.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Rules {
    #[default]
    None,
    OfRequests,
    /// They look only at addresses, and this network filter does the same for TCP.
    OfAddresses(Any),
}
