//! An EnvoyExtensionPolicy's `wasm`: a Proxy-Wasm module from a URL or an image.

#[path = "wasm/image.rs"]
mod image;
#[cfg(test)]
#[path = "wasm/tests.rs"]
mod tests;

use std::sync::Arc;

use envoy_types::pb::{
    envoy::extensions::{
        filters::http::wasm::v3::Wasm,
        wasm::v3::{
            EnvironmentVariables, FailurePolicy, PluginConfig, VmConfig, plugin_config::Vm,
        },
    },
    google::protobuf::Any,
};
use serde_json::Value;

use crate::{
    api::{Kind, Reference, choice, schema, section},
    envoy::any,
    features::{
        context::Context,
        download::{self, Download, checked_digest, checked_url},
        extensions::{Entry, List, json_text},
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        numbers::at_most,
        output::Output,
    },
    field_error::{FieldError, require},
    json::digest,
    model::{Access, CaBundle, Module, ModuleFormat, ModuleName, Origin, Prerequisite},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[
        || LIST.row_filter(0),
        || LIST.row_filter(1),
        || LIST.row_filter(2),
        || LIST.row_filter(3),
    ],
    ..Feature::NONE
};

const LIST: List = List {
    field: "wasm",
    filters: [
        "envoy.filters.http.wasm",
        "envoy.filters.http.wasm/2",
        "envoy.filters.http.wasm/3",
        "envoy.filters.http.wasm/4",
    ],
};

const RUNTIME: &str = "envoy.wasm.runtime.v8";
const PULL_SECRET_KEY: &str = ".dockerconfigjson";
const MAX_VARIABLES: usize = 64;
const MAX_NAME: usize = 253;

section! {
    Fields {
        /// Modules that run in the proxy, in this order. At most 4.
        wasm: Option<Vec<Plugin>>,
    }
}

section! {
    /// A Proxy-Wasm module.
    Plugin {
        /// Its name in logs and statistics.
        name: Option<String>,
        /// Which of the module's root contexts to use.
        #[serde(rename = "rootID")]
        root_id: String,
        code: Code,
        /// The module gets this as JSON.
        #[schemars(schema_with = "schema::any")]
        config: Value,
        /// Serve requests without the module if it cannot be downloaded, started or run.
        fail_open: bool,
        env: Environment,
    }
}

section! {
    /// The module's environment.
    Environment {
        /// The proxy's variables that it gets. Only for a policy in the Gateway's namespace.
        host_keys: Vec<String>,
    }
}

section! {
    /// Where the controller downloads it from. It can have 32 MiB.
    Code {
        /// Which of the next two fields says so.
        r#type: CodeType,
        http: Option<Http>,
        image: Option<Image>,
        /// Without a digest, Always downloads it again when this list is edited. That is the default for the tag latest.
        pull_policy: Option<PullPolicy>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
pub enum CodeType {
    #[default]
    #[serde(rename = "HTTP")]
    Http,
    Image,
}

choice!(PullPolicy: IfNotPresent | Always);

section! {
    /// A file on a web server.
    Http {
        /// An http or https URL.
        url: String,
        /// The file's digest, in hex.
        sha256: Option<String>,
        tls: Option<Tls>,
    }
}

section! {
    /// An image with a Wasm layer, or with plugin.wasm in its last layer.
    Image {
        /// REGISTRY/NAME:TAG or REGISTRY/NAME@sha256:DIGEST.
        url: String,
        /// The image's digest, in hex.
        sha256: Option<String>,
        pull_secret_ref: Option<ObjectRef>,
        tls: Option<Tls>,
    }
}

section! {
    /// Whom to trust in place of the controller's own roots.
    Tls {
        ca_certificate_ref: ObjectRef,
    }
}

section! {
    /// A Secret or, for CAs, also a ConfigMap or a ClusterTrustBundle.
    ObjectRef {
        /// Default: the core group.
        group: Option<Box<str>>,
        /// Default: Secret.
        kind: Option<Box<str>>,
        /// Another namespace needs a ReferenceGrant.
        namespace: Option<Box<str>>,
        /// The object's name.
        name: Box<str>,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::EnvoyExtensionPolicy;
    const NAMES: &[&str] = &[LIST.field];
    const ON_FAILURE: OnFailure = OnFailure::Deny;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        LIST.compile(self.wasm, context, output)
    }

    /// Envoy fetches nothing while it validates, so only a live one can be given a module.
    #[cfg(test)]
    fn example() -> Value {
        let code = serde_json::json!({ "type": "HTTP", "http": { "url": "https://code.test/a" } });
        serde_json::json!({ "wasm": [{ "code": code, "failOpen": true }] })
    }
}

impl Entry for Plugin {
    fn fails_open(&self) -> bool {
        self.fail_open
    }

    fn filter(
        &self,
        index: usize,
        context: &mut Context,
        output: &mut Output,
    ) -> Result<Any, FieldError> {
        let is_spared = self.fail_open && context.follows_rejection();
        require(!is_spared, "", "Envoy rejected the policy with it")?;
        let (path, variables) = (LIST.path(index), &self.env.host_keys);
        let name_length = self.name.as_ref().map_or(0, String::len);
        at_most("name", name_length, MAX_NAME, "bytes")?;
        at_most("env.hostKeys", variables.len(), MAX_VARIABLES, "entries")?;
        let download = self.code.download(context);
        let download = download.map_err(|error| error.within("code"))?;
        let module = download.module(context);
        let module = module.map_err(|message| FieldError::new("code", message))?;
        if let Some(reason) = &module.failure {
            let message = format!("an earlier download is in use: {reason}");
            context.warn(FieldError::new("code", message).within(&path));
        }
        if !variables.is_empty() {
            // They are the Gateway's owner's, and often secret.
            let owner = Prerequisite::GatewayIn(context.namespace_of(&[LIST.field]).into());
            require(
                !context.is_for_others_gateway(),
                "env.hostKeys",
                &owner.message(),
            )?;
            output.needs.demand(owner, &format!("{path}.env.hostKeys"));
        }
        if self.fail_open {
            output.needs.demand(Prerequisite::NoRejection, &path);
        }
        let name = LIST.name(index, context);
        let waiting = self.config(&name, &module, false);
        let holder = download::holder(&module, waiting);
        output.needs.clusters.push(holder);
        Ok(self.config(&name, &module, true))
    }
}

impl Plugin {
    fn config(&self, entry_name: &str, module: &Module, must_be_cached: bool) -> Any {
        let variables = &self.env.host_keys;
        let vm = VmConfig {
            // No two policies share a VM or its data. Envoy would reuse one that has other variables.
            vm_id: match &variables[..] {
                [] => entry_name.into(),
                _ => format!("{entry_name}/{}", digest(variables.join("="), 8)),
            },
            runtime: RUNTIME.into(),
            code: Some(download::code(module)),
            nack_on_code_cache_miss: must_be_cached,
            environment_variables: Some(EnvironmentVariables {
                host_env_keys: variables.clone(),
                ..Default::default()
            }),
            ..Default::default()
        };
        let on_failure = if self.fail_open {
            FailurePolicy::Unspecified
        } else {
            // Requests get 503 until then. Envoy's default would never start it again.
            FailurePolicy::FailReload
        };
        any(&Wasm {
            config: Some(PluginConfig {
                name: self.name.clone().unwrap_or_else(|| entry_name.into()),
                root_id: self.root_id.clone(),
                configuration: Some(json_text(&self.config)),
                #[expect(
                    deprecated,
                    reason = "with its successor, the request that crashes fails"
                )]
                fail_open: self.fail_open,
                failure_policy: on_failure.into(),
                vm: Some(Vm::VmConfig(vm)),
                ..Default::default()
            }),
        })
    }
}

/// What `http` or `image` comes to.
struct Place {
    origin: Origin,
    sha256: Option<String>,
    access: Access,
}

impl Code {
    fn download(&self, context: &mut Context) -> Result<Download, FieldError> {
        let place = match (self.r#type, &self.http, &self.image) {
            (CodeType::Http, Some(http), None) => {
                http.place(context).map_err(|error| error.within("http"))?
            }
            (CodeType::Image, None, Some(image)) => {
                (image.place(context)).map_err(|error| error.within("image"))?
            }
            _ => {
                let message = "needs the one of http and image that its type names";
                return Err(FieldError::new("", message));
            }
        };
        let is_latest = matches!(&place.origin, Origin::Image(it) if it.reference == image::LATEST);
        let is_always = self
            .pull_policy
            .map_or(is_latest, |policy| policy == PullPolicy::Always);
        Ok(Download {
            field: LIST.field,
            is_repeated: is_always && place.sha256.is_none(),
            name: ModuleName {
                namespace: context.namespace_of(&[LIST.field]).into(),
                format: ModuleFormat::Wasm,
                origin: place.origin,
                sha256: place.sha256,
            },
            access: place.access,
        })
    }
}

impl Http {
    fn place(&self, context: &mut Context) -> Result<Place, FieldError> {
        Ok(Place {
            origin: Origin::Url(checked_url("url", &self.url)?),
            sha256: pinned(self.sha256.as_deref())?,
            access: Access {
                ca: trusted(self.tls.as_ref(), context)?,
                login: None,
            },
        })
    }
}

impl Image {
    fn place(&self, context: &mut Context) -> Result<Place, FieldError> {
        let name = image::parse(&self.url).map_err(|message| FieldError::new("url", message))?;
        let ca = trusted(self.tls.as_ref(), context);
        let read = |secret: &ObjectRef| {
            let (path, reference) = ([LIST.field], secret.reference());
            let config = context.entry(&path, Kind::Secret, &reference, PULL_SECRET_KEY)?;
            image::login(&config, &name.registry)
        };
        let login = self.pull_secret_ref.as_ref().map(read).transpose();
        let login = login.map_err(|message| FieldError::new("pullSecretRef", message))?;
        Ok(Place {
            origin: Origin::Image(name),
            sha256: pinned(self.sha256.as_deref())?,
            access: Access {
                ca: ca?,
                login: login.flatten(),
            },
        })
    }
}

impl ObjectRef {
    fn reference(&self) -> Reference {
        Reference {
            group: self.group.clone(),
            kind: self.kind.clone(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            ..Reference::default()
        }
    }
}

fn pinned(sha256: Option<&str>) -> Result<Option<String>, FieldError> {
    let set = sha256.filter(|text| !text.is_empty());
    set.map(|text| checked_digest("sha256", text)).transpose()
}

fn trusted(tls: Option<&Tls>, context: &mut Context) -> Result<Option<Arc<CaBundle>>, FieldError> {
    let Some(tls) = tls else {
        return Ok(None);
    };
    let entry = context.ca(&[LIST.field], &tls.ca_certificate_ref.reference());
    let entry = entry.map_err(|message| FieldError::new("tls.caCertificateRef", message))?;
    Ok(Some(Arc::new(CaBundle::new(vec![entry]))))
}
