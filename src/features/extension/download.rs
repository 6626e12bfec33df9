//! Gets a module from the controller into Envoy.
//!
//! A filter that comes by ECDS cannot wait for code, and would let requests pass without it. A
//! cluster can wait, and is delivered first. So a cluster that nothing is sent to has the same
//! filter, which leaves the code in Envoy's cache. The real filter is rejected if it is not there.

use std::time::Duration;

use envoy_types::pb::{
    envoy::config::{
        cluster::v3::Cluster,
        core::v3::{
            AsyncDataSource, BackoffStrategy, RemoteDataSource, RetryPolicy,
            async_data_source::Specifier,
        },
    },
    google::protobuf::Any,
};

use crate::{
    envoy::{duration, http_filter, number},
    features::{
        context::Context,
        feature::Feature,
        remote::Server,
        service::{http_uri, idle_cluster},
    },
    field_error::{FieldError, require},
    json::digest,
    model::{Access, MODULE_HOLDER, MODULE_PATH, Module, ModuleName, ModuleSource, XDS_CLUSTER},
};

pub const FEATURE: Feature = Feature::NONE;

const TIMEOUT: Duration = Duration::from_secs(30);
/// Each try may reach another replica, and one may still be downloading. The proxy's other changes
/// wait meanwhile.
const RETRIES: u32 = 12;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const MAX_URL: usize = 2048;

/// For an entry of the list `field`.
pub struct Download {
    pub field: &'static str,
    pub name: ModuleName,
    pub access: Access,
    /// Again whenever the list is edited.
    pub is_repeated: bool,
}

impl Download {
    /// The error says why there is none.
    pub fn module(self, context: &mut Context) -> Result<Module, String> {
        let author = context.author_of(&[self.field])?;
        let edition = || digest(context.spec()[self.field].to_string(), 32);
        let source = ModuleSource {
            name: self.name,
            access: self.access,
            policy: format!("{} {}", author.key.object, author.uid),
            edition: self.is_repeated.then(edition),
        };
        let module = context.sources()?.module(source);
        module.map_err(|reason| format!("cannot get the module: {reason}"))
    }
}

pub fn checked_url(field: &str, url: &str) -> Result<String, FieldError> {
    require(url.len() <= MAX_URL, field, "has more than 2048 bytes")?;
    Server::at(url).map_err(|message| FieldError::new(field, message))?;
    Ok(url.into())
}

pub fn checked_digest(field: &str, text: &str) -> Result<String, FieldError> {
    let is_digest = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    require(is_digest, field, "must be 64 hex digits")?;
    Ok(text.to_lowercase())
}

/// Where a filter finds the module.
pub fn code(module: &Module) -> AsyncDataSource {
    let url = format!("https://gatewright{MODULE_PATH}{}", module.sha256);
    let retry = RetryPolicy {
        num_retries: number(RETRIES),
        retry_back_off: Some(BackoffStrategy {
            base_interval: Some(duration(FIRST_PAUSE)),
            max_interval: Some(duration(LONGEST_PAUSE)),
        }),
        ..Default::default()
    };
    AsyncDataSource {
        specifier: Some(Specifier::Remote(RemoteDataSource {
            http_uri: Some(http_uri(&url, XDS_CLUSTER.into(), TIMEOUT)),
            sha256: module.sha256.clone(),
            retry_policy: Some(retry),
        })),
    }
}

/// `filter` waits for its [`code`].
pub fn holder(module: &Module, filter: Any) -> Cluster {
    let (sha256, renewal) = (&module.sha256, module.renewal);
    let name = format!(
        "{MODULE_HOLDER}{sha256}:{}:{renewal}",
        digest(&filter.value, 16)
    );
    let filters = vec![http_filter("module", filter)];
    idle_cluster(name, "modules", filters)
}
