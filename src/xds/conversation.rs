//! All that is said with one Envoy: its configuration, and after a rejection the probes that find
//! whose fault it is. It is a pure state machine.

use std::sync::Arc;

use super::{
    config::Config, inquiry::Inquiry, request::Request, resource::Type, response::Response,
    snapshot::Snapshot, stream::Stream,
};
use crate::model::Rejection;

#[derive(Default)]
pub struct Conversation {
    pub stream: Stream,
    /// Its name.
    pod: Arc<str>,
    inquiry: Option<Box<Inquiry>>,
    /// The serial up to which Envoy has taken the bindings, or has had them probed.
    cleared: u64,
    /// The revision of the configuration whose rejection is being traced, or has just been.
    rejected_revision: Option<u64>,
}

pub enum Step {
    Send(Vec<Response>),
    /// These are to leave the configuration before the next step.
    SetAside(Vec<Rejection>),
}

impl Conversation {
    pub fn with(pod: Arc<str>) -> Self {
        Self {
            pod,
            ..Self::default()
        }
    }

    /// Returns true if the request rejects a part of the configuration.
    pub fn receive(&mut self, request: &Request) -> bool {
        if let Some(inquiry) = &mut self.inquiry {
            inquiry.receive(request);
        }
        self.stream.take(request)
    }

    /// Whether a rejection is being traced. Until then it says nothing about the proxy as a whole.
    pub fn is_inquiring(&self) -> bool {
        self.inquiry.is_some() || self.stream.has_unexamined()
    }

    pub fn step(&mut self, config: &Config) -> Step {
        let latest = &*config.snapshot.for_pod(&self.pod);
        loop {
            if self.inquiry.is_none() {
                self.close_inquiry(latest);
                if !self.stream.has_unexamined() {
                    break;
                }
                if !self.stream.takes_listeners() {
                    return Step::Send(self.stream.endpoints_and_secrets(latest));
                }
                self.open_inquiry(config);
            }
            let Some(inquiry) = &mut self.inquiry else {
                continue;
            };
            let probes = inquiry.probes();
            let Some(culprits) = inquiry.conclusion() else {
                return Step::Send(self.with_probes(probes, latest));
            };
            self.inquiry = None;
            if !culprits.is_empty() {
                return Step::SetAside(culprits);
            }
        }
        let responses = self.stream.advance(latest);
        if !self.stream.awaits_an_answer() && self.stream.rejection().is_none() {
            self.cleared = config.tables.last_serial();
        }
        Step::Send(responses)
    }

    fn open_inquiry(&mut self, config: &Config) {
        let Some(rejected) = self.stream.take_unexamined(&config.snapshot) else {
            return;
        };
        self.inquiry = Inquiry::open(config, &rejected, self.cleared).map(Box::new);
        self.rejected_revision = Some(rejected.revision);
        if rejected.r#type == Type::Routes {
            self.cleared = config.tables.last_serial();
        }
    }

    /// The culprit may have left by this inquiry, by another pod's, or by an edit. If nothing has
    /// changed, sending it again would only start over.
    fn close_inquiry(&mut self, latest: &Snapshot) {
        let rejected = self.rejected_revision.take();
        if rejected.is_some_and(|revision| revision != latest.revision_but_for_endpoints()) {
            self.stream.start_again();
        }
    }

    fn with_probes(&mut self, mut probes: Vec<Response>, latest: &Snapshot) -> Vec<Response> {
        for probe in probes.iter().filter(|probe| probe.r#type == Type::Cluster) {
            for cluster in &probe.resources {
                self.stream.note_stray_cluster(cluster.name.clone());
            }
        }
        probes.extend(self.stream.endpoints_and_secrets(latest));
        probes
    }
}

#[cfg(test)]
mod tests;
