//! The reasons that conditions give. Users match on them, so none is ever renamed.

// A class, Gateway or ListenerSet.
pub const INVALID_PARAMETERS: &str = "InvalidParameters";
pub const UNSUPPORTED_ADDRESS: &str = "UnsupportedAddress";
pub const LISTENERS_NOT_VALID: &str = "ListenersNotValid";
pub const LISTENERS_NOT_RESOLVED: &str = "ListenersNotResolved";
pub const NOT_ALLOWED: &str = "NotAllowed";
pub const PARENT_NOT_ACCEPTED: &str = "ParentNotAccepted";
pub const INVALID_CLIENT_CERTIFICATE_REF: &str = "InvalidClientCertificateRef";
pub const CONFIGURATION_CHANGED: &str = "ConfigurationChanged";
pub const PENDING: &str = "Pending";
pub const NO_RESOURCES: &str = "NoResources";
pub const ADDRESS_NOT_ASSIGNED: &str = "AddressNotAssigned";
pub const ADDRESS_NOT_USABLE: &str = "AddressNotUsable";
pub const CONTROLLER: &str = "Controller";

// A listener.
pub const UNSUPPORTED_PROTOCOL: &str = "UnsupportedProtocol";
pub const PROTOCOL_CONFLICT: &str = "ProtocolConflict";
pub const HOSTNAME_CONFLICT: &str = "HostnameConflict";
pub const PORT_UNAVAILABLE: &str = "PortUnavailable";
pub const INVALID_ROUTE_KINDS: &str = "InvalidRouteKinds";
pub const INVALID_CERTIFICATE_REF: &str = "InvalidCertificateRef";
pub const INVALID_CA_CERTIFICATE_KIND: &str = "InvalidCACertificateKind";
pub const INVALID_CA_CERTIFICATE_REF: &str = "InvalidCACertificateRef";
pub const NO_VALID_CA_CERTIFICATE: &str = "NoValidCACertificate";
pub const OVERLAPPING_HOSTNAMES: &str = "OverlappingHostnames";
pub const OVERLAPPING_CERTIFICATES: &str = "OverlappingCertificates";

// A route.
pub const NO_MATCHING_PARENT: &str = "NoMatchingParent";
pub const NOT_ALLOWED_BY_LISTENERS: &str = "NotAllowedByListeners";
pub const NO_MATCHING_LISTENER_HOSTNAME: &str = "NoMatchingListenerHostname";
pub const UNSUPPORTED_VALUE: &str = "UnsupportedValue";
pub const BACKEND_NOT_FOUND: &str = "BackendNotFound";
pub const INVALID_KIND: &str = "InvalidKind";
pub const REF_NOT_PERMITTED: &str = "RefNotPermitted";

// A policy, or what it applies to.
pub const INVALID: &str = "Invalid";
pub const DISABLED: &str = "Disabled";
pub const CONFLICTED: &str = "Conflicted";
pub const UNSUPPORTED_FIELD: &str = "UnsupportedField";
pub const UNSUPPORTED_POLICY: &str = "UnsupportedPolicy";
pub const TARGET_NOT_FOUND: &str = "TargetNotFound";
pub const RESOURCE_NOT_FOUND: &str = "ResourceNotFound";
pub const WAIVED: &str = "Waived";

// Any of those.
pub const LIMIT_EXCEEDED: &str = "LimitExceeded";

// A proxy's objects.
pub const AWAITING_ADDRESS: &str = "AwaitingAddress";
pub const MOVING: &str = "Moving";
pub const NAME_CLASH: &str = "NameClash";
pub const NEWER_RECORD: &str = "NewerRecord";
pub const PAUSED: &str = "Paused";
pub const PROVISIONED: &str = "Provisioned";
pub const PROXY_REFUSED: &str = "ProxyRefused";
pub const RECREATE_FAILED: &str = "RecreateFailed";
pub const RECREATE_HELD: &str = "RecreateHeld";
pub const ROLLING_OUT: &str = "RollingOut";
pub const ROLLOUT_STUCK: &str = "RolloutStuck";
pub const TAKEOVER_BLOCKED: &str = "TakeoverBlocked";
pub const TERMINATING: &str = "Terminating";
pub const WRITE_FAILED: &str = "WriteFailed";
