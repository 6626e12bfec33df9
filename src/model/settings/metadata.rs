//! Envoy Gateway's `envoy-gateway:resources` metadata, which names the object behind a part of
//! Envoy's configuration.

use std::collections::HashMap;

use envoy_types::pb::{
    envoy::config::core::v3::Metadata,
    google::protobuf::{ListValue, Struct, Value, value::Kind as Field},
};

use crate::api::{Kind, Labels, ObjectKey};

pub const METADATA_NAMESPACE: &str = "envoy-gateway";
const ANNOTATION_PREFIX: &str = "gateway.envoyproxy.io/";
/// Each virtual host or cluster has a copy.
const MAX_ANNOTATIONS: usize = 4096;

/// The parts whose metadata some format, tag or condition reads. The others get none, since it can
/// be as large as the rest of a route.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MetadataUse {
    pub routes: bool,
    pub virtual_hosts: bool,
    pub clusters: bool,
    pub endpoints: bool,
}

impl MetadataUse {
    /// `telemetry` is that section as JSON.
    pub(super) fn of(telemetry: &str) -> Self {
        let reads = |operators: &[&str], in_cel: &str| {
            let has =
                |operator: &&str| telemetry.contains(&format!("{operator}{METADATA_NAMESPACE}"));
            operators.iter().any(has) || telemetry.contains(in_cel)
        };
        Self {
            routes: reads(&["(ROUTE:"], "xds.route_metadata"),
            virtual_hosts: reads(&["(VIRTUAL_HOST:"], "xds.virtual_host_metadata"),
            clusters: reads(&["(CLUSTER:", "CLUSTER_METADATA("], "xds.cluster_metadata"),
            endpoints: reads(
                &["(UPSTREAM_HOST:", "UPSTREAM_METADATA("],
                "xds.upstream_host_metadata",
            ),
        }
    }
}

pub struct Resource<'a> {
    pub kind: Kind,
    pub key: &'a ObjectKey,
    pub section: Option<&'a str>,
    pub annotations: Option<&'a Labels>,
}

impl<'a> Resource<'a> {
    /// A cluster's member. Only a Backend has no port.
    pub fn backend((key, port): &'a (ObjectKey, u16)) -> Self {
        Self {
            kind: if *port == 0 {
                Kind::Backend
            } else {
                Kind::Service
            },
            key,
            section: None,
            annotations: None,
        }
    }

    pub fn metadata(&self) -> Metadata {
        self.metadata_within(MAX_ANNOTATIONS)
    }

    /// For an authorizer, whose decision a missing annotation could change.
    pub fn whole_metadata(&self) -> Metadata {
        self.metadata_within(usize::MAX)
    }

    fn metadata_within(&self, room: usize) -> Metadata {
        let mut fields = HashMap::from([
            text("kind", self.kind.name()),
            text("namespace", &self.key.namespace),
            text("name", &self.key.name),
        ]);
        fields.extend(self.section.map(|section| text("sectionName", section)));
        let annotations = self.kept_annotations(room);
        if !annotations.is_empty() {
            fields.insert("annotations".into(), object(annotations));
        }
        let values = vec![object(fields)];
        let resources = Value {
            kind: Some(Field::ListValue(ListValue { values })),
        };
        let fields = [("resources".into(), resources)].into();
        Metadata {
            filter_metadata: [(METADATA_NAMESPACE.into(), Struct { fields })].into(),
            ..Default::default()
        }
    }

    fn kept_annotations(&self, mut room: usize) -> HashMap<String, Value> {
        let mut kept = HashMap::new();
        for (key, value) in self.annotations.into_iter().flatten() {
            if let Some(name) = key.strip_prefix(ANNOTATION_PREFIX)
                && let Some(rest) = room.checked_sub(key.len() + value.len())
            {
                room = rest;
                kept.extend([text(name, value)]);
            }
        }
        kept
    }
}

fn text(name: &str, text: &str) -> (String, Value) {
    let kind = Some(Field::StringValue(text.into()));
    (name.into(), Value { kind })
}

fn object(fields: HashMap<String, Value>) -> Value {
    Value {
        kind: Some(Field::StructValue(Struct { fields })),
    }
}
