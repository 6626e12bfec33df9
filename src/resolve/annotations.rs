//! The annotations by which a Gateway's author steers its proxy.

use clap::ValueEnum;

use crate::{
    api::Meta,
    flags::{Recreate, SelectorMode},
    model::{Blueprint, Problem, keys, reason},
};

const SWITCH: &str = "\"true\" or \"false\"";

/// A value that cannot be read may have been meant to hold us back, so nothing is recreated while
/// there is one.
pub fn apply(meta: &Meta, blueprint: &mut Blueprint) -> Result<(), Problem> {
    let mut annotations = Annotations {
        meta,
        problem: None,
    };
    blueprint.recreate = annotations.read(
        keys::RECREATE,
        "Always, Workloads or Never",
        Recreate::parse,
    );
    if let Some(selector) = annotations.read(keys::SELECTOR, "PodLabels or Identity", |value| {
        SelectorMode::from_str(value, false).ok()
    }) {
        blueprint.selector = selector;
    }
    if let Some(paused) = annotations.read(keys::PAUSED, SWITCH, |value| value.parse().ok()) {
        blueprint.paused = paused;
    }
    if let Some(keep_address) =
        annotations.read(keys::KEEP_ADDRESS, SWITCH, |value| value.parse().ok())
    {
        blueprint.keep_address = keep_address;
    }
    match annotations.problem {
        Some(problem) => {
            blueprint.recreate = Some(Recreate::Never);
            Err(problem)
        }
        None => Ok(()),
    }
}

struct Annotations<'a> {
    meta: &'a Meta,
    /// About the last value that could not be read.
    problem: Option<Problem>,
}

impl Annotations<'_> {
    fn read<T>(&mut self, key: &str, allowed: &str, parse: fn(&str) -> Option<T>) -> Option<T> {
        let value = parse(self.meta.annotations.get(key)?);
        if value.is_none() {
            let problem = Problem::new(
                reason::INVALID_PARAMETERS,
                format!("must be {allowed}; nothing is recreated meanwhile"),
            );
            self.problem = Some(problem.at(&format!("metadata.annotations[{key}]")));
        }
        value
    }
}
