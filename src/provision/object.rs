//! Reconciles one object: plans a step, takes it, and plans again until nothing is left to do.

use http::StatusCode;
use serde_json::Value;

use super::{
    fields,
    immutable::Change,
    pass::Pass,
    plan::{Plan, Step, describe, describe_clash, plan},
    report::{Cause, Failure},
    size,
};
use crate::{
    api::Metadata,
    client::{Deletion, Error, Mode},
    json::{annotation, uid},
    model::{Blueprint, Problem, keys, reason},
    render::Desired,
};

/// Enough for a claim, a delete, a create and an apply, and a few lost races.
const MAX_STEPS: usize = 8;

/// How many of an edit's paths an Event names.
const MAX_NAMED_PATHS: usize = 5;

/// An object that needs no more steps.
pub enum Reconciled {
    Ours {
        live: Value,
        /// A recreate that is due but held back.
        held: Option<Problem>,
    },
    /// It is someone else's, and will do.
    Borrowed,
}

/// Where a step has left an object.
enum AfterStep {
    Done(Reconciled),
    /// As the server now has it.
    Written(Value),
    /// It was deleted, and nothing held it back.
    Gone,
    /// It is terminating, or someone else wrote first.
    ReadAgain,
}

/// Other writers' fields are claimed at most once in a reconcile.
#[derive(Clone, Copy, PartialEq)]
enum Fields {
    Unclaimed,
    Claimed,
}

impl Pass<'_> {
    pub(super) async fn reconcile_object(
        &mut self,
        blueprint: &Blueprint,
        desired: &Desired,
    ) -> Result<Reconciled, Failure> {
        let Desired { kind, key, .. } = desired;
        size::check_rendered(self.installation, desired).map_err(Failure::Blocked)?;
        let mut live = self.first_read(blueprint, desired).await?;
        let mut fields = Fields::Unclaimed;
        for _ in 0..MAX_STEPS {
            live = match self
                .take_step(blueprint, desired, live, &mut fields)
                .await?
            {
                AfterStep::Done(reconciled) => return Ok(reconciled),
                AfterStep::Written(stored) => Some(stored),
                AfterStep::Gone => None,
                AfterStep::ReadAgain => self.client.get(*kind, key).await?,
            };
        }
        let message = format!("{kind} {key} keeps changing under us");
        Err(Failure::blocked(reason::WRITE_FAILED, message))
    }

    async fn first_read(
        &mut self,
        blueprint: &Blueprint,
        desired: &Desired,
    ) -> Result<Option<Value>, Failure> {
        let Desired { kind, key, .. } = desired;
        let looks_absent = self.watched(*kind, key).is_none() && !desired.may_borrow;
        // A create cannot overwrite, so a new proxy's needs no read. Later passes do read, so that
        // a name clash does not cost a failed write each time.
        let is_first_create =
            self.record.entry(*kind, key).is_none() && self.record.stored.is_none();
        if looks_absent && is_first_create {
            return Ok(None);
        }
        if !looks_absent || self.is_gateway_confirmed {
            return Ok(self.client.get(*kind, key).await?);
        }
        // The create that follows needs these reads, and a heal is quicker with all at once.
        let (live, gateway, orphans) = tokio::join!(
            self.client.get(*kind, key),
            self.confirm_gateway(blueprint),
            self.orphans(*kind, key)
        );
        let live = live?;
        self.is_gateway_confirmed = gateway.is_ok();
        if live.is_none() {
            self.listed_orphans = orphans.ok();
        }
        Ok(live)
    }

    async fn take_step(
        &mut self,
        blueprint: &Blueprint,
        desired: &Desired,
        live: Option<Value>,
        fields: &mut Fields,
    ) -> Result<AfterStep, Failure> {
        let Desired { kind, key, .. } = desired;
        let plan = plan(&self.context(blueprint), desired, live.as_ref());
        let live = live.unwrap_or_default();
        let result = match &plan.step {
            Step::Borrow => {
                let labelled = self.label_borrowed(&live).await;
                labelled.map(|()| AfterStep::Done(Reconciled::Borrowed))
            }
            Step::Keep => {
                size::check_whole(*kind, &live).map_err(Failure::Blocked)?;
                self.record.note_reconciled(desired, &plan, &live);
                Ok(AfterStep::Done(Reconciled::Ours {
                    live,
                    held: plan.held,
                }))
            }
            Step::Clash => {
                let whose = describe_clash(self.installation, &blueprint.id, &live);
                let message = format!("{kind} {key} exists and {whose}");
                Err(Failure::blocked(reason::NAME_CLASH, message))
            }
            Step::Wait(finalizers) => {
                let message = format!("{kind} {key} is being deleted; waiting for: {finalizers}");
                Err(Failure::blocked(reason::TERMINATING, message))
            }
            Step::Create => self
                .create(blueprint, desired, &plan)
                .await
                .map(AfterStep::Written),
            Step::Recreate(changes) => {
                self.recreate(blueprint, desired, &plan, &live, changes)
                    .await
            }
            Step::Apply(_) if *fields == Fields::Unclaimed && fields::is_inherited(&live) => {
                // A conflict here fails the reconcile, and the next pass tries again.
                let claimed = self.claim_fields(desired, &live, fields).await?;
                self.apply_after_claim(blueprint, desired, claimed).await
            }
            Step::Apply(_) => self.apply_or_claim(desired, &plan, &live, fields).await,
        };
        match result {
            Err(Failure::Api(error)) if error.code() == StatusCode::CONFLICT => {
                Ok(AfterStep::ReadAgain)
            }
            result => result,
        }
    }

    /// Takes other writers' fields over, so that the next apply removes those that we do not set.
    async fn claim_fields(
        &self,
        desired: &Desired,
        live: &Value,
        fields: &mut Fields,
    ) -> Result<Value, Failure> {
        *fields = Fields::Claimed;
        let patch = fields::claim(live);
        Ok(self
            .client
            .patch(desired.kind, &desired.key, &patch, Mode::Write)
            .await?)
    }

    /// Applies even if nothing that we set differs, since the claimed fields have yet to go.
    async fn apply_after_claim(
        &mut self,
        blueprint: &Blueprint,
        desired: &Desired,
        claimed: Value,
    ) -> Result<AfterStep, Failure> {
        size::check_whole(desired.kind, &claimed).map_err(Failure::Blocked)?;
        let plan = plan(&self.context(blueprint), desired, Some(&claimed));
        let stored = match plan.step {
            Step::Keep | Step::Apply(_) => self.apply(desired, &plan, &claimed).await?,
            _ => claimed,
        };
        Ok(AfterStep::Written(stored))
    }

    async fn apply_or_claim(
        &mut self,
        desired: &Desired,
        plan: &Plan,
        live: &Value,
        fields: &mut Fields,
    ) -> Result<AfterStep, Failure> {
        let stored = match self.apply(desired, plan, live).await {
            Err(Failure::Api(error))
                if *fields == Fields::Unclaimed
                    && is_blocked_by_edit(&error, &plan.object, live) =>
            {
                self.claim_fields(desired, live, fields).await?
            }
            result => result?,
        };
        Ok(AfterStep::Written(stored))
    }

    async fn apply(
        &mut self,
        desired: &Desired,
        plan: &Plan,
        live: &Value,
    ) -> Result<Value, Failure> {
        let Desired { kind, key, .. } = desired;
        let stored = self
            .client
            .apply(*kind, &plan.with_preconditions(live), Mode::Write)
            .await?;
        self.record.note_applied(desired, plan, &stored);
        if Metadata::of(&stored).resource_version == Metadata::of(live).resource_version {
            return Ok(stored);
        }
        match &plan.step {
            Step::Apply(paths) if is_heal(&plan.object, live) && !paths.is_empty() => {
                let message = format!("{kind} {key} was edited; restored {}", abridge(paths));
                self.record_event(*kind, Cause::Edited, message);
            }
            _ => tracing::info!(proxy = %self.record.proxy, "updated {kind} {key}"),
        }
        Ok(stored)
    }

    /// Deletes the object, for the next step to create, unless the server takes the change in
    /// place.
    async fn recreate(
        &mut self,
        blueprint: &Blueprint,
        desired: &Desired,
        plan: &Plan,
        live: &Value,
        changes: &[Change],
    ) -> Result<AfterStep, Failure> {
        let Desired { kind, key, .. } = desired;
        if self.is_accepted_in_place(*kind, plan, live).await? {
            return self
                .apply(desired, plan, live)
                .await
                .map(AfterStep::Written);
        }
        self.validate_replacement(*kind, plan, live).await?;
        self.confirm_permission(blueprint).await?;
        self.record
            .note_replacing(desired, plan, live, describe(changes));
        self.save().await?;
        let orphan_children = kind.is_workload();
        if orphan_children {
            self.prepare_children(blueprint, *kind, &plan.object, live)
                .await?;
        }
        let deletion = self
            .client
            .start_deletion(*kind, key, uid(live), orphan_children);
        Ok(match deletion.await? {
            Deletion::Gone => AfterStep::Gone,
            Deletion::Terminating => AfterStep::ReadAgain,
        })
    }
}

/// Whether the live object was made from what we want now, so that any difference is someone's
/// edit.
fn is_heal(wanted: &Value, live: &Value) -> bool {
    let live_hash = annotation(live, keys::DESIRED_HASH);
    live_hash.is_empty() || live_hash == annotation(wanted, keys::DESIRED_HASH)
}

/// Whether an apply was refused because of someone's edit, such as a renumbered port. What we want
/// was valid before, so if that is unchanged, the edit is the cause.
fn is_blocked_by_edit(error: &Error, wanted: &Value, live: &Value) -> bool {
    error.code() == StatusCode::UNPROCESSABLE_ENTITY
        && error.causes().any(|(field, _)| field.starts_with("spec"))
        && is_heal(wanted, live)
}

fn abridge(paths: &[String]) -> String {
    if paths.len() > MAX_NAMED_PATHS {
        format!("{}, and more", paths[..MAX_NAMED_PATHS].join(", "))
    } else {
        paths.join(", ")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::provision::allocations::invalid_field;

    #[test]
    fn fields_are_claimed_only_if_an_edit_to_the_spec_blocks_an_unchanged_rendering() {
        let made_from =
            |hash: &str| json!({ "metadata": { "annotations": { keys::DESIRED_HASH: hash } } });
        let is_claimed = |field, live: &Value| {
            is_blocked_by_edit(
                &invalid_field(field, "Duplicate value"),
                &made_from("now"),
                live,
            )
        };
        assert!(is_claimed("spec.ports[1].name", &made_from("now")));
        assert!(is_claimed("spec.ports[1].name", &json!({})));
        assert!(!is_claimed("spec.ports[1].name", &made_from("earlier")));
        assert!(!is_claimed("metadata.labels", &made_from("now")));
    }

    #[test]
    fn an_event_names_five_paths_at_most() {
        let paths = ["a", "b", "c", "d", "e", "f"].map(String::from);
        assert_eq!(abridge(&paths[..5]), "a, b, c, d, e");
        assert_eq!(abridge(&paths), "a, b, c, d, e, and more");
    }
}
