//! Where Envoy gets a secret: from us, or from a server in its own pod.

use envoy_types::pb::envoy::{
    config::core::v3::{
        ApiConfigSource, ApiVersion, ConfigSource, GrpcService,
        api_config_source::ApiType,
        config_source::ConfigSourceSpecifier,
        grpc_service::{
            GoogleGrpc, TargetSpecifier,
            google_grpc::{
                ChannelArgs,
                channel_args::{self, value::ValueSpecifier},
            },
        },
    },
    extensions::transport_sockets::tls::v3::SdsSecretConfig,
};

use super::values::ads;

/// No name of a secret that we serve starts like this.
const SOCKET: &str = "unix://";
const BEFORE_NAME: char = '#';
/// What a socket's address has room for.
const MAX_PATH: usize = 107;

/// Our name for a secret that the server at `url` has. `None` unless that is a socket's plain path.
pub fn foreign_secret(url: &str, name: &str) -> Option<String> {
    let path = url.strip_prefix(SOCKET)?;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
    let is_path = path.starts_with('/') && path.len() <= MAX_PATH && path.bytes().all(is_plain);
    is_path.then(|| format!("{url}{BEFORE_NAME}{name}"))
}

pub fn is_foreign_secret(name: &str) -> bool {
    name.starts_with(SOCKET)
}

pub fn by_sds(name: &str) -> SdsSecretConfig {
    let foreign = name
        .split_once(BEFORE_NAME)
        .filter(|_| is_foreign_secret(name));
    let (name, source) = match foreign {
        Some((url, name)) => (name, at_socket(url)),
        None => (name, ads()),
    };
    SdsSecretConfig {
        name: name.into(),
        sds_config: Some(source),
    }
}

/// Envoy's own gRPC client would need a cluster for the socket.
fn at_socket(url: &str) -> ConfigSource {
    // The default is the socket's path, which some servers refuse.
    let authority = channel_args::Value {
        value_specifier: Some(ValueSpecifier::StringValue("localhost".into())),
    };
    let client = GoogleGrpc {
        channel_args: Some(ChannelArgs {
            args: [("grpc.default_authority".into(), authority)].into(),
        }),
        target_uri: url.into(),
        stat_prefix: "sds".into(),
        ..Default::default()
    };
    let service = GrpcService {
        target_specifier: Some(TargetSpecifier::GoogleGrpc(client)),
        ..Default::default()
    };
    let api = ApiConfigSource {
        api_type: ApiType::Grpc.into(),
        transport_api_version: ApiVersion::V3.into(),
        grpc_services: vec![service],
        ..Default::default()
    };
    ConfigSource {
        resource_api_version: ApiVersion::V3.into(),
        config_source_specifier: Some(ConfigSourceSpecifier::ApiConfigSource(api)),
        ..Default::default()
    }
}
