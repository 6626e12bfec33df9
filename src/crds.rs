//! The CustomResourceDefinitions, generated from the kinds' types and from the features'.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

use crate::{
    api::{
        Kind,
        backend::spec::BackendSpec,
        crd::envoy_proxy_schema,
        patch_policy::PatchSpec,
        route::extension::FilterSpec,
        schema::{OPEN, schema_of, standard, walk},
    },
    features, json,
};

struct PolicyKind {
    kind: Kind,
    short_name: &'static str,
    description: &'static str,
}

const POLICY_KINDS: [PolicyKind; 4] = [
    PolicyKind {
        kind: Kind::ClientTrafficPolicy,
        short_name: "ctp",
        description: "How the proxy treats its clients. Fields not listed here are kept and named in a status warning.",
    },
    PolicyKind {
        kind: Kind::BackendTrafficPolicy,
        short_name: "btp",
        description: "How the proxy treats backends. Fields not listed here are kept and named in a status warning.",
    },
    PolicyKind {
        kind: Kind::SecurityPolicy,
        short_name: "sp",
        description: "Who is served. A field not listed here is kept and named in status, and closes the policy's targets.",
    },
    PolicyKind {
        kind: Kind::EnvoyExtensionPolicy,
        short_name: "eep",
        description: "Services and code that see and change HTTP requests. A field not listed here is kept and named in status, and closes the policy's targets.",
    },
];

pub fn all() -> Vec<(Kind, Value)> {
    let mut all = vec![(
        Kind::EnvoyProxy,
        definition(Kind::EnvoyProxy, "eproxy", &envoy_proxy_schema()),
    )];
    for policy in POLICY_KINDS
        .iter()
        .filter(|policy| features::has_features(policy.kind))
    {
        all.push((
            policy.kind,
            definition(policy.kind, policy.short_name, &policy_schema(policy)),
        ));
    }
    let backend = schema_of(SchemaGenerator::subschema_for::<BackendSpec>);
    let filter = schema_of(SchemaGenerator::subschema_for::<FilterSpec>);
    for (kind, short_name, schema) in [
        (Kind::Backend, "be", backend),
        (Kind::HTTPRouteFilter, "hrf", filter),
        (Kind::EnvoyPatchPolicy, "epp", patch_schema()),
    ] {
        all.push((
            kind,
            definition(kind, short_name, &keeping_unknown_fields(schema)),
        ));
    }
    all
}

fn patch_schema() -> Value {
    let text = json!({ "type": "string" });
    let mut schema = schema_of(SchemaGenerator::subschema_for::<PatchSpec>);
    schema["properties"]["targetRef"] = json!({
        "description": "A Gateway in this namespace, or the GatewayClass if its Gateways are merged.",
        "type": "object",
        "required": ["kind", "name"],
        "properties": { "group": text, "kind": text, "name": text },
    });
    schema["required"] = json!(["targetRef", "type"]);
    schema
}

/// So that status can name a field that we lack, which the API server would otherwise drop.
fn keeping_unknown_fields(mut schema: Value) -> Value {
    walk(&mut schema, &|node| {
        if node.contains_key("properties") {
            node.insert(OPEN.into(), true.into());
        }
    });
    schema
}

fn policy_schema(policy: &PolicyKind) -> Value {
    let mut fields = Map::new();
    for part in features::parts(policy.kind) {
        fields.append(json::map_at(&mut schema_of(part.schema), &["properties"]));
    }
    let (reference, selector) = target_schemas(policy.kind);
    let list = |description: &str, items: &Value| json!({ "description": description, "type": "array", "items": items });
    fields.insert(
        "targetRefs".into(),
        list(
            "Targets in this namespace: group, kind, name and, optionally, sectionName.",
            &reference,
        ),
    );
    fields.insert(
        "targetSelectors".into(),
        list(
            "Targets by kind, with matchLabels or matchExpressions.",
            &selector,
        ),
    );
    let mut single = reference;
    single["description"] = "A single target.".into();
    fields.insert("targetRef".into(), single);
    if features::can_merge(policy.kind) {
        let description = "On a route's policy: StrategicMerge or JSONMerge fills unset fields from the Gateway's policy.";
        fields.insert(
            "mergeType".into(),
            json!({ "description": description, "type": "string" }),
        );
    }
    keeping_unknown_fields(
        json!({ "description": policy.description, "type": "object", "properties": fields }),
    )
}

/// Of a reference and of a selector. A slip in a restricting policy's would leave its target open,
/// so the API server has to refuse it. The other kinds were released with no checks.
fn target_schemas(kind: Kind) -> (Value, Value) {
    if !features::is_restricting_kind(kind) {
        let any = json!({ "type": "object", OPEN: true });
        return (any.clone(), any);
    }
    let object = |required: &[&str], fields: Value| json!({ "type": "object", "required": required, "properties": fields });
    let text = json!({ "type": "string" });
    let kinds: Vec<_> = [Kind::Gateway, Kind::ListenerSet]
        .iter()
        .chain(&Kind::ROUTES)
        .map(|kind| kind.name())
        .collect();
    let kind = json!({ "type": "string", "enum": kinds });
    let operator = json!({ "type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist"] });
    let values = json!({ "type": "array", "items": text });
    let requirement = object(
        &["key", "operator"],
        json!({ "key": text, "operator": operator, "values": values }),
    );
    let reference = json!({ "group": text, "kind": kind, "name": text, "sectionName": text });
    let labels = json!({ "type": "object", "additionalProperties": text });
    let requirements = json!({ "type": "array", "items": requirement });
    let of_namespaces = json!({ "matchLabels": labels, "matchExpressions": requirements });
    let namespaces = json!({
        "from": { "type": "string", "enum": ["All", "Selector", "Same"] },
        "selector": object(&[], of_namespaces),
    });
    let selector = json!({
        "group": text,
        "kind": kind,
        "matchLabels": labels,
        "matchExpressions": requirements,
        "namespaces": object(&[], namespaces),
    });
    (
        object(&["kind", "name"], reference),
        object(&["kind"], selector),
    )
}

/// What a kind says of itself.
enum Status {
    None,
    Conditions,
    Ancestors,
}

impl Status {
    fn of(kind: Kind) -> Self {
        match kind {
            Kind::HTTPRouteFilter => Self::None,
            Kind::Backend => Self::Conditions,
            _ => Self::Ancestors,
        }
    }

    /// Its fields, and the path of its conditions.
    fn layout(&self) -> Option<(Value, &'static str)> {
        let conditions = schema_of(standard::<Vec<Condition>>);
        match self {
            Self::None => None,
            Self::Conditions => Some((json!({ "conditions": conditions }), ".status.conditions")),
            Self::Ancestors => {
                let ancestor = json!({ "type": "object", "properties": {
                    "ancestorRef": { "description": "The GatewayClass, Gateway or ListenerSet, or a target that does not exist.", "type": "object", OPEN: true },
                    "controllerName": { "description": "The controller that wrote this entry.", "type": "string" },
                    "conditions": conditions,
                }});
                let ancestors = json!({ "description": "One entry for each user of this object.", "type": "array", "items": ancestor });
                Some((
                    json!({ "ancestors": ancestors }),
                    ".status.ancestors[0].conditions",
                ))
            }
        }
    }
}

fn definition(kind: Kind, short_name: &str, spec: &Value) -> Value {
    let mut columns =
        vec![json!({ "name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp" })];
    let mut version = json!({
        "name": kind.versions()[0],
        "served": true,
        "storage": true,
        "schema": { "openAPIV3Schema": {
            "description": spec["description"],
            "type": "object",
            "required": ["spec"],
            "properties": { "spec": spec },
        }},
    });
    if let Some((fields, conditions)) = Status::of(kind).layout() {
        version["subresources"] = json!({ "status": {} });
        version["schema"]["openAPIV3Schema"]["properties"]["status"] = json!({ "description": "Whether it is in force.", "type": "object", "properties": fields });
        let path = format!(r#"{conditions}[?(@.type=="Accepted")].reason"#);
        columns.insert(
            0,
            json!({ "name": "Status", "type": "string", "jsonPath": path }),
        );
    }
    version["additionalPrinterColumns"] = columns.into();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{}.{}", kind.plural(), kind.group()) },
        "spec": {
            "group": kind.group(),
            "scope": "Namespaced",
            "names": {
                "kind": kind.name(),
                "plural": kind.plural(),
                "singular": kind.name().to_lowercase(),
                "shortNames": [short_name],
                "categories": ["envoy-gateway"],
            },
            "versions": [version],
        },
    })
}
