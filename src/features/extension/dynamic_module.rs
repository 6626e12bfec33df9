//! An EnvoyExtensionPolicy's `dynamicModule`: a filter from a shared library that the EnvoyProxy
//! lists.

#[cfg(test)]
#[path = "dynamic_module/tests.rs"]
mod tests;

use envoy_types::pb::{
    envoy::{
        config::core::v3::{AsyncDataSource, async_data_source, data_source},
        extensions::{
            dynamic_modules::v3::DynamicModuleConfig,
            filters::http::dynamic_modules::v3::DynamicModuleFilter,
        },
    },
    google::protobuf::Any,
};
use serde_json::Value;

use crate::{
    api::{
        Kind,
        envoy_proxy::extensions::{DynamicModule, RemoteFile},
        schema, section,
    },
    envoy::{any, source},
    features::{
        context::Context,
        download::{self, Download, checked_digest, checked_url},
        extensions::{Entry, List, json_text},
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
    },
    field_error::{FieldError, require},
    model::{Access, EnvoyVersion, Module, ModuleFormat, ModuleName, Origin},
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
    field: "dynamicModule",
    filters: [
        "envoy.filters.http.dynamic_modules",
        "envoy.filters.http.dynamic_modules/2",
        "envoy.filters.http.dynamic_modules/3",
        "envoy.filters.http.dynamic_modules/4",
    ],
};

const LOADS_BY_PATH: EnvoyVersion = EnvoyVersion(39);

section! {
    Fields {
        /// Filters from shared libraries, in this order. At most 4.
        dynamic_module: Option<Vec<Filter>>,
    }
}

section! {
    /// A filter in a module.
    Filter {
        /// The module's, in the EnvoyProxy's dynamicModules.
        name: String,
        /// Which of the module's filters it is.
        filter_name: String,
        /// The filter gets this as JSON.
        #[schemars(schema_with = "schema::any")]
        config: Value,
        /// The filter answers requests itself.
        terminal_filter: bool,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::EnvoyExtensionPolicy;
    const NAMES: &[&str] = &[LIST.field];
    const ON_FAILURE: OnFailure = OnFailure::Deny;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        LIST.compile(self.dynamic_module, context, output)
    }

    /// An entry needs a library, which only the feature's own tests build.
    #[cfg(test)]
    fn example() -> Value {
        serde_json::json!({ "dynamicModule": [] })
    }
}

impl Entry for Filter {
    fn filter(
        &self,
        index: usize,
        context: &mut Context,
        output: &mut Output,
    ) -> Result<Any, FieldError> {
        let at_name = |message| FieldError::new("name", message);
        let rules = context.sources().map_err(at_name)?.extension_rules();
        let mut listed = rules.iter().flat_map(|rules| &rules.dynamic_modules);
        let Some(library) = listed.find(|each| each.name == self.name).cloned() else {
            let name = &self.name;
            return Err(at_name(format!(
                "{name:?} is not in the EnvoyProxy's dynamicModules"
            )));
        };
        output.needs.envoy(LOADS_BY_PATH, &LIST.path(index));
        let filter = self.loading(&library, context, output);
        filter.map_err(|error| {
            let error = error.within("source");
            at_name(format!("in the EnvoyProxy's dynamicModules, {error}"))
        })
    }
}

impl Filter {
    /// Error paths start inside the library's `source`.
    fn loading(
        &self,
        library: &DynamicModule,
        context: &mut Context,
        output: &mut Output,
    ) -> Result<Any, FieldError> {
        let loading = |code, must_be_cached| DynamicModuleFilter {
            dynamic_module_config: Some(DynamicModuleConfig {
                do_not_close: library.do_not_close,
                load_globally: library.load_globally,
                module: Some(code),
                nack_on_cache_miss: must_be_cached,
                ..Default::default()
            }),
            filter_name: self.filter_name.clone(),
            filter_config: (!self.config.is_null()).then(|| json_text(&self.config)),
            terminal_filter: self.terminal_filter,
        };
        match &*library.source.r#type {
            "" | "Local" => Ok(any(&loading(local(&library.source.local.path)?, false))),
            "Remote" => {
                let module = downloaded(&library.source.remote, context)?;
                let waiting = DynamicModuleFilter {
                    // Envoy takes one only at the end of a cluster's filters.
                    terminal_filter: false,
                    ..loading(download::code(&module), false)
                };
                let holder = download::holder(&module, any(&waiting));
                output.needs.clusters.push(holder);
                Ok(any(&loading(download::code(&module), true)))
            }
            _ => Err(FieldError::new("type", "must be Local or Remote")),
        }
    }
}

fn local(path: &str) -> Result<AsyncDataSource, FieldError> {
    require(path.starts_with('/'), "local.path", "must be absolute")?;
    let file = source(data_source::Specifier::Filename(path.into()));
    Ok(AsyncDataSource {
        specifier: Some(async_data_source::Specifier::Local(file)),
    })
}

fn downloaded(file: &RemoteFile, context: &mut Context) -> Result<Module, FieldError> {
    let download = Download {
        field: LIST.field,
        name: ModuleName {
            namespace: context.namespace_of(&[LIST.field]).into(),
            format: ModuleFormat::SharedLibrary,
            origin: Origin::Url(checked_url("remote.url", &file.url)?),
            sha256: Some(checked_digest("remote.sha256", &file.sha256)?),
        },
        access: Access::default(),
        is_repeated: false,
    };
    let module = download.module(context);
    module.map_err(|message| FieldError::new("remote", message))
}
