//! From a collector's `backendRefs` and `backendSettings` to its cluster. Whatever is wrong with
//! them is left out, and the rest is used.

mod entry;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::authors::Authors;
use crate::{
    api::Kind,
    features::{self, MAX_BACKENDS, MAX_WEIGHT},
    field_error::FieldError,
    model::{
        Cluster, Collector, Effects, Parent, Plan, Prerequisite, Resolution, Upstream,
        settings::{Export, Link, Signal},
    },
    resolve::{
        backends::Destination,
        cluster_name::Name,
        clusters::{self, Weighted},
        reader::Reader,
    },
};

/// Of those that are more than a DNS name, for one proxy.
const MAX_COLLECTORS: usize = 64;

/// What status says of `spec.telemetry`. Paths start inside it.
#[derive(Default)]
pub struct Findings {
    /// What may work under Envoy Gateway, and so holds a takeover back.
    pub losses: Vec<FieldError>,
    pub remarks: Vec<FieldError>,
}

pub struct Resolved {
    pub link: Link,
    /// `None` if the link is plain.
    pub cluster: Option<Arc<Cluster>>,
    /// Of its `backendSettings`.
    pub settings: Option<Arc<Effects>>,
}

pub struct Resolver<'a, 'store> {
    pub reader: &'a mut Reader<'store>,
    pub authors: Authors<'a>,
    pub findings: Findings,
    /// It has the defaults for TLS.
    gateway: &'a Parent,
    count: usize,
}

impl<'a, 'store> Resolver<'a, 'store> {
    pub fn new(reader: &'a mut Reader<'store>, authors: Authors<'a>, gateway: &'a Parent) -> Self {
        Self {
            reader,
            authors,
            findings: Findings::default(),
            gateway,
            count: 0,
        }
    }

    /// The cluster's name depends on the spec alone, and there always is one. So listeners stay as
    /// they are, whatever becomes of the collector.
    pub fn resolve(&mut self, export: &Export) -> Resolved {
        let location = &export.location;
        let installation = self.reader.installation;
        let first = Collector::at(location, &installation.cluster_domain);
        let released_name = first
            .as_ref()
            .filter(|_| !installation.compatibility.names_collectors_by_signal())
            .filter(|_| !matches!(export.signal, Signal::Metrics { .. }))
            .map(|first| first.cluster_name(export.speaks_grpc));
        let own_name = released_name.clone().filter(|_| location.is_plain());
        let link = Link {
            cluster: own_name.unwrap_or_else(|| export.signal.cluster_name()),
            authority: self.authority(location),
            is_plain: location.is_plain() && !self.has_secured_service(location),
        };
        if link.is_plain {
            self.note_if_missing(export);
            return Resolved {
                link,
                cluster: None,
                settings: None,
            };
        }
        self.count += 1;
        let (mut settings, mut members) = (None, Vec::new());
        if self.count <= MAX_COLLECTORS {
            settings = self.settings(export);
            let upstream = base(settings.as_deref(), &link, export);
            members = self.members(export, &upstream);
        } else {
            let message = format!("only {MAX_COLLECTORS} collectors can be more than a DNS name");
            self.lose(export, FieldError::new("", message));
        }
        let name = Name {
            base: link.cluster.clone(),
            in_statistics: released_name,
            is_kept: true,
        };
        Resolved {
            cluster: Some(self.cluster(export, name, &members)),
            link,
            settings,
        }
    }

    fn lose(&mut self, export: &Export, error: FieldError) {
        let error = error.within(&export.signal.path());
        self.findings.losses.push(error);
    }

    fn settings(&mut self, export: &Export) -> Option<Arc<Effects>> {
        match self.try_settings(export) {
            Ok(effects) => effects,
            Err(mut error) => {
                error.message += ", so backendSettings are left out";
                self.lose(export, error.within("backendSettings"));
                None
            }
        }
    }

    fn try_settings(&mut self, export: &Export) -> Result<Option<Arc<Effects>>, FieldError> {
        let Some(spec) = export.location.settings else {
            return Ok(None);
        };
        let compiled = features::collector_settings(spec, self.reader)?;
        let effects = compiled.effects;
        for field in &effects.demanding_fields {
            if let Prerequisite::Envoy(version) = field.prerequisite
                && self.reader.is_envoy_older_than(version)
            {
                return Err(FieldError::new(&field.path, field.prerequisite.message()));
            }
        }
        if let Some(rejection) = self.reader.rejection(|it| it.is_in_policy(&effects)) {
            return Err(FieldError::new("", rejection.message("them")));
        }
        let path = export.signal.path();
        let warnings = compiled.warnings.into_iter();
        let remarks = &mut self.findings.remarks;
        remarks.extend(warnings.map(|warning| warning.within(&path)));
        Ok(Some(Arc::new(effects)))
    }

    /// Each with its weight, which is not zero.
    fn members(&mut self, export: &Export, upstream: &Upstream) -> Vec<(Destination, u32)> {
        let references = export.location.references;
        if references.is_empty() {
            let host = self.by_name(&export.location, upstream);
            return Vec::from_iter(host.map(|host| (host, 1)));
        }
        if references.len() > MAX_BACKENDS {
            let message = format!("only the first {MAX_BACKENDS} entries are used");
            self.lose(export, FieldError::new("backendRefs", message));
        }
        // A collector with no weight at all was sent to by the first release.
        let is_weighted = references.iter().any(|each| each.weight != Some(0));
        let mut members: Vec<(Destination, u32)> = Vec::new();
        for (index, reference) in references.iter().take(MAX_BACKENDS).enumerate() {
            let weight = reference.weight.filter(|_| is_weighted).unwrap_or(1);
            let can_join = |found| beside(&members, found);
            match self.entry(export, index, upstream).and_then(can_join) {
                Ok(_) if weight == 0 => {}
                Ok(found) => members.push((found, weight.min(MAX_WEIGHT))),
                Err(message) => {
                    let field = format!("backendRefs[{index}]");
                    self.lose(export, FieldError::new(field, message));
                }
            }
        }
        members
    }

    fn cluster(
        &mut self,
        export: &Export,
        name: Name,
        members: &[(Destination, u32)],
    ) -> Arc<Cluster> {
        let mut cluster = without_members(&name, export);
        if !members.is_empty() {
            let all: Vec<Weighted> = members
                .iter()
                .map(|(destination, weight)| (Some(destination), *weight))
                .collect();
            let whole = Effects {
                backends: [clusters::named(self.reader, name, &all)].into(),
                ..Effects::default()
            };
            match self.reader.rejection(|it| it.is_in_policy(&whole)) {
                Some(rejection) => {
                    let message = rejection.message("their TLS settings");
                    self.lose(export, FieldError::new("backendRefs", message));
                }
                None => cluster = Cluster::clone(&whole.backends[0]),
            }
        }
        cluster.plan.get_or_insert_default().is_collector = true;
        Arc::new(cluster)
    }
}

/// Returns `found` if one cluster can have it and the `earlier` ones.
fn beside(earlier: &[(Destination, u32)], found: Destination) -> Result<Destination, String> {
    let has_names = found.listed.iter().any(|listed| listed.has_names());
    for (other, _) in earlier {
        if !clusters::can_join(other, &found) {
            return Err("must speak the same protocol as the entries before it".into());
        }
        // Nothing would check where its names lead.
        if has_names && other.resolution == Resolution::Dns && !other.is_guarded {
            return Err("cannot have DNS names after a Service that is reached by name".into());
        }
    }
    Ok(found)
}

/// What each member's settings start from.
fn base(settings: Option<&Effects>, link: &Link, export: &Export) -> Upstream {
    let upstream = settings.map(|it| it.upstream.clone()).unwrap_or_default();
    Upstream {
        http2: export.speaks_grpc,
        ..upstream.for_route(Kind::HTTPRoute, Some(&link.authority), &Upstream::default())
    }
}

/// Envoy rejects a listener whose tracer has no cluster.
fn without_members(name: &Name, export: &Export) -> Cluster {
    Cluster {
        name: name.base.as_str().into(),
        members: Box::default(),
        upstream: Some(Box::new(Upstream {
            http2: export.speaks_grpc,
            ..Upstream::default()
        })),
        plan: Some(Box::new(Plan {
            stat_name: name.in_statistics.clone(),
            ..Plan::default()
        })),
    }
}
