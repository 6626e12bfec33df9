//! Asks the API server what it would take, before anything is deleted or any settings replaced.

use std::net::IpAddr;

use http::StatusCode;
use serde_json::Value;

use super::{
    allocations::{Allocations, is_already_allocated},
    immutable,
    pass::{Job, Pass},
    plan::{Plan, Step, plan},
    quota,
    report::Failure,
    size,
};
use crate::{
    api::{Kind, ObjectKey},
    client::{self, Error, Mode, Selection},
    field_error::FieldError,
    json::{items, text},
    model::{Blueprint, Settings, reason},
    render::Desired,
};

impl Pass<'_> {
    /// Whether the server would take a change that we hold to be immutable.
    pub(super) async fn is_accepted_in_place(
        &self,
        kind: Kind,
        plan: &Plan,
        live: &Value,
    ) -> client::Result<bool> {
        let object = plan.with_preconditions(live);
        match self.client.apply(kind, &object, Mode::DryRun).await {
            Ok(result) => Ok(immutable::changes(kind, &plan.object, &result).is_empty()),
            Err(error) if immutable::is_refusal_to_change(&error) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Fails if the replacement could not be created once the live object is deleted.
    pub(super) async fn validate_replacement(
        &self,
        kind: Kind,
        plan: &Plan,
        live: &Value,
    ) -> Result<(), Failure> {
        let mut probe = plan.object.clone();
        if kind == Kind::Service {
            // The live Service's own would be "already allocated", which hides any later error.
            let own = Allocations::of(live);
            Allocations::unpin(&mut probe, |value| own.includes(value));
            // A dry run does not try to allocate an address.
            let ip = text(&probe, &["spec", "clusterIP"]);
            if ip.parse::<IpAddr>().is_ok() && self.is_cluster_ip_taken(ip).await? {
                let error = FieldError::new("spec.clusterIP", format!("another Service has {ip}"));
                let message = format!("Service {}: {error}", ObjectKey::of(live));
                return Err(Failure::blocked(reason::WRITE_FAILED, message));
            }
        }
        match self.client.create(kind, &probe, Mode::DryRun).await {
            Err(error) if !is_cured_by_deleting(live, &error) => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Page by page, because the field selector for this needs Kubernetes 1.31.
    async fn is_cluster_ip_taken(&self, ip: &str) -> client::Result<bool> {
        let has_ip = |service: &Value| {
            items(&service["spec"]["clusterIPs"])
                .iter()
                .any(|held| held == ip)
        };
        for namespace in self.installation.scopes(Kind::Service) {
            let mut pages = self
                .client
                .pages(&Selection::all(Kind::Service, namespace))?;
            while let Some(service) = pages.next(self.client).await? {
                if has_ip(&service) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Fails with `InvalidParameters` if the server refuses an object that `candidate` changes.
    pub(super) async fn validate_settings(
        &self,
        job: &Job,
        blueprint: &Blueprint,
        candidate: &Settings,
    ) -> Result<(), Failure> {
        let accepted_objects = match &self.record.settings {
            Some(accepted) => self
                .render(job, blueprint, accepted)
                .map(|rendered| rendered.objects)
                .unwrap_or_default(),
            None if self.record.adopted_as.is_some() => Vec::new(),
            // A new proxy has nothing to lose, and its real writes will say what is wrong.
            None => return Ok(()),
        };
        for desired in &self.render(job, blueprint, candidate)?.objects {
            if !accepted_objects.contains(desired) {
                self.validate_object(blueprint, desired).await?;
            }
        }
        Ok(())
    }

    async fn validate_object(
        &self,
        blueprint: &Blueprint,
        desired: &Desired,
    ) -> Result<(), Failure> {
        let Desired { kind, key, .. } = desired;
        size::check_rendered(self.installation, desired).map_err(Failure::Blocked)?;
        let live = self.client.get(*kind, key).await?;
        let plan = plan(&self.context(blueprint), desired, live.as_ref());
        let result = match (&plan.step, &live) {
            (Step::Recreate(_), Some(live)) => self.validate_replacement(*kind, &plan, live).await,
            (Step::Create | Step::Apply(_), _) => {
                let applied = self.client.apply(*kind, &plan.object, Mode::DryRun).await;
                applied.map(drop).map_err(Failure::Api)
            }
            _ => Ok(()),
        };
        result.map_err(|failure| blame_parameters(*kind, key, failure))
    }
}

/// Whether a dry-run create failed only because `live` is there. The server gets as far as
/// AlreadyExists only if the object is valid.
fn is_cured_by_deleting(live: &Value, error: &Error) -> bool {
    error.code() == StatusCode::CONFLICT
        || (error.code() == StatusCode::FORBIDDEN && quota::fits_without(live, &error.to_string()))
}

/// A refusal is the parameters' fault. Any other error, such as a timeout, says nothing of them.
fn blame_parameters(kind: Kind, key: &ObjectKey, failure: Failure) -> Failure {
    let message = match failure {
        Failure::Blocked(problem) => problem.message,
        Failure::Api(error) if error.is_refusal() || is_already_allocated(&error) => {
            format!("the API server refuses {kind} {key}: {error}")
        }
        Failure::Api(_) => return failure,
    };
    Failure::blocked(reason::INVALID_PARAMETERS, message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provision::allocations::invalid_field;

    #[test]
    fn parameters_are_blamed_for_a_refusal_but_not_for_an_outage() {
        let key = ObjectKey::new("ns", "proxy");
        let blame = |error| blame_parameters(Kind::Service, &key, Failure::Api(error));
        assert!(matches!(
            blame(invalid_field("spec.type", "Unsupported value")),
            Failure::Blocked(problem) if problem.reason == reason::INVALID_PARAMETERS
        ));
        assert!(matches!(
            blame(Error::Transport("timed out".into())),
            Failure::Api(_)
        ));
    }
}
