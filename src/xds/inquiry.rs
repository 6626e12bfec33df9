//! Traces one Envoy's rejection to its authors, by probing halves of the suspects. It is a pure
//! state machine.

use std::collections::{BTreeMap, VecDeque};

use super::{
    config::Config,
    probe::{self, Prober},
    request::Request,
    response::Response,
    stream::Rejected,
    suspects::{self, Stage, Suspect},
};
use crate::model::Rejection;

/// How many probes Envoy may have yet to answer.
const WINDOW: usize = 8;

pub struct Inquiry {
    prober: Prober,
    /// Those after the current one.
    stages: VecDeque<Stage>,
    unsent: Vec<Group>,
    /// By nonce.
    unanswered: BTreeMap<String, Group>,
    sent: usize,
    found: Vec<Rejection>,
    /// What is at fault if no probe fails.
    by_name: Vec<Rejection>,
}

struct Group {
    suspects: Vec<Suspect>,
    /// What is at fault if this group, which is a part of it, passes.
    otherwise: Option<Rejection>,
}

impl Group {
    fn of(suspects: &[Suspect]) -> Self {
        Self {
            suspects: suspects.into(),
            otherwise: None,
        }
    }
}

impl Inquiry {
    /// `cleared` is as in [`suspects::stages`]. `None` if there is no configuration to search.
    pub fn open(config: &Config, rejected: &Rejected, cleared: u64) -> Option<Self> {
        let frame = config.frame.as_ref()?;
        Some(Self {
            prober: Prober::new(frame.clone(), config.telemetry.clone())?,
            stages: suspects::stages(config, frame, rejected, cleared).into(),
            unsent: Vec::new(),
            unanswered: BTreeMap::new(),
            sent: 0,
            found: Vec::new(),
            by_name: if rejected.is_current {
                suspects::by_name(config, frame, rejected)
            } else {
                Vec::new()
            },
        })
    }

    /// The probes to send now.
    pub fn probes(&mut self) -> Vec<Response> {
        while self.is_between_stages()
            && self.found.is_empty()
            && let Some(stage) = self.stages.pop_front()
        {
            self.unsent = probe::groups(&stage).map(Group::of).collect();
        }
        let mut responses = Vec::new();
        while self.unanswered.len() < WINDOW
            && let Some(group) = self.unsent.pop()
        {
            self.sent += 1;
            let nonce = format!("probe-{}", self.sent);
            let probe = self.prober.probe(&group.suspects);
            self.unanswered.insert(nonce.clone(), group);
            responses.push(Response {
                r#type: probe.r#type,
                nonce,
                resources: probe.resources,
                removed: Vec::new(),
            });
        }
        responses
    }

    /// Takes in the request's answer, if it is to a probe.
    pub fn receive(&mut self, request: &Request) {
        let Some(Group {
            suspects,
            otherwise,
        }) = self.unanswered.remove(&request.response_nonce)
        else {
            return;
        };
        let Some(reason) = self.prober.objection(request.error()) else {
            self.found.extend(otherwise);
            return;
        };
        let [suspect] = &suspects[..] else {
            let (first, second) = suspects.split_at(suspects.len() / 2);
            self.unsent.extend([first, second].map(Group::of));
            return;
        };
        let Some(culprit) = suspect.culprit(&self.prober.frame) else {
            // Whatever else failed would fail for this.
            self.stages.clear();
            self.by_name.clear();
            return;
        };
        let rejection = Rejection { culprit, reason };
        if let Suspect::Rule(rule) = suspect {
            // A rule can answer 500 only if Envoy takes its matches.
            self.unsent.push(Group {
                suspects: vec![Suspect::Matches(rule.clone())],
                otherwise: Some(rejection),
            });
        } else {
            self.found.push(rejection);
        }
    }

    /// The culprits, once the search is over. There may be none.
    pub fn conclusion(&mut self) -> Option<Vec<Rejection>> {
        if !self.is_between_stages() {
            None
        } else if self.found.is_empty() {
            self.stages
                .is_empty()
                .then(|| std::mem::take(&mut self.by_name))
        } else {
            Some(std::mem::take(&mut self.found))
        }
    }

    fn is_between_stages(&self) -> bool {
        self.unsent.is_empty() && self.unanswered.is_empty()
    }
}
