//! Model to Kubernetes objects. The same input gives the same bytes in every process.

mod bootstrap;
mod overrides;
mod seal;
mod service;
mod workload;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    api::{Kind, ObjectKey, envoy_proxy::Patch},
    flags::{Installation, SelectorMode},
    json::{digest, text, without_nulls},
    model::{
        Blueprint, ProxyId, Settings,
        ports::{Protocol, Socket},
    },
};

pub struct Inputs<'a> {
    pub installation: &'a Installation,
    pub blueprint: &'a Blueprint,
    pub settings: &'a Settings,
    /// What proxies trust the xDS server by.
    pub ca_bundle: &'a str,
    /// The bootstraps, by key, that pods of an earlier template still start from.
    pub older_bootstraps: &'a BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Desired {
    pub kind: Kind,
    pub key: ObjectKey,
    pub object: Value,
    /// Someone else's object of this name is used as it is, instead of being a clash.
    pub may_borrow: bool,
}

#[derive(Debug, PartialEq)]
pub struct Rendered {
    /// In the order of writing.
    pub objects: Vec<Desired>,
    pub bootstrap_key: String,
    /// The account that the pods run as.
    pub service_account: ObjectKey,
    /// False if the user's bootstrap names an xDS server of their own.
    pub uses_our_xds: bool,
}

impl Rendered {
    pub(crate) fn workload(&self) -> Option<&Desired> {
        self.objects
            .iter()
            .find(|desired| desired.kind.is_workload())
    }
}

pub fn bootstrap_key(content: &str) -> String {
    format!("bootstrap-{}.json", digest(content, 12))
}

/// The error names the EnvoyProxy's field.
pub fn proxy(inputs: &Inputs) -> Result<Rendered, String> {
    let Inputs {
        blueprint,
        settings,
        ..
    } = inputs;
    let kubernetes = settings.kubernetes();
    let bootstrap = bootstrap::build(inputs.installation, settings, &blueprint.earlier_bootstrap)?;
    let bootstrap_file = bootstrap.to_string();
    let bootstrap_key = bootstrap_key(&bootstrap_file);

    let named_account = kubernetes.envoy_service_account.name.as_deref();
    let account = inputs.object(
        Kind::ServiceAccount,
        "envoyServiceAccount",
        named_account,
        json!({ "automountServiceAccountToken": false }),
        None,
    )?;
    let account = Desired {
        may_borrow: named_account.is_some(),
        ..account
    };
    let workload = workload::build(inputs, &account.key.name, &bootstrap_key, &bootstrap)?;
    let service_account = ObjectKey::new(
        &blueprint.namespace,
        text(
            &workload.object,
            &["spec", "template", "spec", "serviceAccountName"],
        ),
    );

    let mut data = inputs.older_bootstraps.clone();
    data.extend(bootstrap::files(inputs.installation, inputs.ca_bundle));
    data.insert(bootstrap_key.clone(), bootstrap_file);
    let config = inputs.object(Kind::ConfigMap, "", None, json!({ "data": data }), None)?;

    let scaling = scaling(inputs, &workload)?;
    // A Service must have a port. With no usable listener the live one is left as it is.
    let service = (!blueprint.ports.is_empty())
        .then(|| service::build(inputs))
        .transpose()?;
    let objects = [account, config, workload]
        .into_iter()
        .chain(service)
        .chain(scaling)
        .collect();
    Ok(Rendered {
        objects,
        bootstrap_key,
        service_account,
        uses_our_xds: bootstrap::uses_our_xds(inputs.installation, &bootstrap),
    })
}

/// Whether these settings can be rendered at all, tried on a stand-in Gateway.
pub fn check(installation: &Installation, settings: &Settings) -> Result<(), String> {
    let blueprint = Blueprint {
        id: ProxyId::Fleet("check".into()),
        owner: String::new(),
        class: "check".into(),
        steward: ObjectKey::default(),
        namespace: "check".into(),
        name: "check".into(),
        adopted: false,
        gateway_owns: false,
        labels: BTreeMap::new(),
        annotations: BTreeMap::new(),
        ports: vec![(
            Socket {
                port: 80,
                udp: false,
            },
            Protocol::Http,
        )],
        earlier_ports: Vec::new(),
        earlier_bootstrap: String::new(),
        addresses: Vec::new(),
        keep_address: false,
        selector: SelectorMode::PodLabels,
        recreate: None,
        paused: false,
        ending: false,
    };
    proxy(&Inputs {
        installation,
        blueprint: &blueprint,
        settings,
        ca_bundle: "",
        older_bootstraps: &BTreeMap::new(),
    })
    .map(drop)
}

impl Inputs<'_> {
    /// Gives `body` its metadata, applies the user's patch, and then takes back what is ours.
    /// `field` is its section of `spec.provider.kubernetes`.
    fn object(
        &self,
        kind: Kind,
        field: &str,
        name: Option<&str>,
        body: Value,
        patch: Option<&Patch>,
    ) -> Result<Desired, String> {
        let mut object = json!({ "metadata": {
            "name": name.unwrap_or(&self.blueprint.name),
            "labels": seal::labels(self.blueprint),
            "annotations": self.blueprint.annotations,
        }});
        json_patch::merge(&mut object, &without_nulls(body));
        let in_field = |error: String| format!("spec.provider.kubernetes.{field}.{error}");
        if let Some(patch) = patch {
            overrides::patch(&mut object, patch).map_err(in_field)?;
        }
        seal::object(self, kind, without_nulls(object)).map_err(in_field)
    }
}

fn scaling(inputs: &Inputs, workload: &Desired) -> Result<Vec<Desired>, String> {
    use crate::json::set;
    let kubernetes = inputs.settings.kubernetes();
    let mut objects = Vec::new();
    if let Some(hpa) = &kubernetes.envoy_hpa {
        let cpu = json!([{ "type": "Resource", "resource": { "name": "cpu", "target": { "type": "Utilization", "averageUtilization": 80 } } }]);
        let metrics = if hpa.metrics.is_null() {
            &cpu
        } else {
            &hpa.metrics
        };
        let body = json!({ "spec": { "minReplicas": hpa.min_replicas, "maxReplicas": hpa.max_replicas, "metrics": metrics, "behavior": hpa.behavior } });
        let mut desired = inputs.object(
            Kind::HorizontalPodAutoscaler,
            "envoyHpa",
            hpa.name.as_deref(),
            body,
            hpa.patch.as_ref(),
        )?;
        set(
            &mut desired.object,
            &["spec", "scaleTargetRef"],
            json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": workload.key.name }),
        );
        objects.push(desired);
    }
    if let Some(pdb) = &kubernetes.envoy_pdb {
        let body = json!({ "spec": { "minAvailable": pdb.min_available, "maxUnavailable": pdb.max_unavailable } });
        let mut desired = inputs.object(
            Kind::PodDisruptionBudget,
            "envoyPDB",
            pdb.name.as_deref(),
            body,
            pdb.patch.as_ref(),
        )?;
        set(
            &mut desired.object,
            &["spec", "selector"],
            json!({ "matchLabels": inputs.blueprint.id.labels() }),
        );
        objects.push(desired);
    }
    Ok(objects)
}
