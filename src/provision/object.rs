//! Carries out the plan for one object. One path serves every kind.

use std::time::Duration;

use serde_json::Value;

use super::{
    address,
    allocations::Allocations,
    fields, immutable,
    pass::{Cause, Failure, Job, Pass},
    plan::{
        Plan, Step, plan, {self},
    },
    quota,
    record::Replacing,
};
use crate::{
    api::{Kind, ObjectKey},
    client::{
        Error, Mode, Selection, {self},
    },
    json::{annotation, items, set, text, uid},
    model::{Blueprint, Problem, Settings, keys, reason},
    render::Desired,
};

/// Enough for a claim, a delete, a create and an apply, and a few lost races.
const MAX_STEPS: usize = 8;

/// How long a deleted Service may take to release its address and ports. It is usually under 50 ms.
const RELEASE_TIME: Duration = Duration::from_secs(3);

fn is_taken(error: &Error) -> bool {
    error.to_string().contains("already allocated")
}

impl Pass<'_> {
    /// Returns the object as it now is, unless it is borrowed, and any recreate that is held back.
    pub(super) async fn put_right(
        &mut self,
        blueprint: &Blueprint,
        desired: &Desired,
    ) -> Result<(Option<Value>, Option<Problem>), Failure> {
        let Desired { kind, key, .. } = desired;
        let mut live = self.read(blueprint, desired).await?;
        let mut has_claimed = false;
        for _ in 0..MAX_STEPS {
            let plan = plan(&self.context(blueprint), desired, live.as_ref());
            let old = live.take().unwrap_or_default();
            let result = match &plan.step {
                Step::Borrow => return Ok((None, None)),
                Step::Clash => {
                    let whose = plan::describe_clash(self.installation, &blueprint.id, &old);
                    return Err(Failure::Blocked(Problem::new(
                        reason::NAME_CLASH,
                        format!("{kind} {key} exists and {whose}"),
                    )));
                }
                Step::Wait(finalizers) => {
                    return Err(Failure::Blocked(Problem::new(
                        reason::TERMINATING,
                        format!("{kind} {key} is being deleted; waiting for: {finalizers}"),
                    )));
                }
                Step::Keep => {
                    self.remember(desired, &plan, &old);
                    return Ok((Some(old), plan.held));
                }
                Step::Create => self.create(blueprint, desired, &plan).await.map(Some),
                Step::Recreate(changes) => {
                    self.recreate(blueprint, desired, &plan, &old, &plan::describe(changes))
                        .await
                }
                Step::Apply(_) if !has_claimed && fields::is_inherited(&old) => {
                    let claimed = self
                        .client
                        .patch(*kind, key, &fields::claim(&old), Mode::Write)
                        .await?;
                    has_claimed = true;
                    let plan = self::plan(&self.context(blueprint), desired, Some(&claimed));
                    match plan.step {
                        Step::Keep | Step::Apply(_) => {
                            self.apply(desired, &plan, &claimed).await.map(Some)
                        }
                        _ => Ok(Some(claimed)),
                    }
                }
                Step::Apply(_) => match self.apply(desired, &plan, &old).await {
                    // What we want has not changed, so an edit must be in its way, such as a renumbered port.
                    Err(Failure::Api(error))
                        if error.code() == 422
                            && error.causes().any(|(field, _)| field.starts_with("spec"))
                            && !has_claimed
                            && is_heal(&plan, &old) =>
                    {
                        has_claimed = true;
                        self.client
                            .patch(*kind, key, &fields::claim(&old), Mode::Write)
                            .await
                            .map(Some)
                            .map_err(Failure::from)
                    }
                    result => result.map(Some),
                },
            };
            live = match result {
                Ok(Some(written)) => Some(written),
                Ok(None) => self.client.get(*kind, key).await?,
                Err(Failure::Api(error)) if error.code() == 409 => {
                    self.client.get(*kind, key).await?
                }
                Err(failure) => return Err(failure),
            };
        }
        Err(Failure::Blocked(Problem::new(
            reason::WRITE_FAILED,
            format!("{kind} {key} keeps changing under us"),
        )))
    }

    async fn read(
        &mut self,
        blueprint: &Blueprint,
        desired: &Desired,
    ) -> Result<Option<Value>, Failure> {
        let Desired { kind, key, .. } = desired;
        let looks_absent = self.watched(*kind, key).is_none() && !desired.may_borrow;
        // A create cannot overwrite, so a first one needs no read; a clash is not probed with writes again.
        if looks_absent && self.record.entry(*kind, key).is_none() && self.record.stored.is_none() {
            return Ok(None);
        }
        if !looks_absent || self.is_wanted {
            return Ok(self.client.get(*kind, key).await?);
        }
        // A create will need both, and a heal should not wait for one after the other.
        let (live, gateway) =
            tokio::join!(self.client.get(*kind, key), self.confirm_gateway(blueprint));
        self.is_wanted = gateway.is_ok();
        Ok(live?)
    }

    fn remember(&mut self, desired: &Desired, plan: &Plan, live: &Value) {
        let entry = self.record.claim(desired.kind, &desired.key, uid(live));
        entry.declared_replicas = desired.object["spec"]["replicas"].as_i64();
        entry.autoscaled = plan.autoscaled;
        entry.replacing = None;
        if desired.kind == Kind::Service {
            self.record.allocations = Some(Box::new(Allocations::of(live)));
        }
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
            .apply(*kind, &guarded(&plan.object, live), Mode::Write)
            .await?;
        self.remember(desired, plan, &stored);
        self.record.claim(*kind, key, uid(&stored)).admitted =
            plan::admitted(&plan.object, &stored);
        match &plan.step {
            _ if stored["metadata"]["resourceVersion"] == live["metadata"]["resourceVersion"] => {}
            Step::Apply(paths) if is_heal(plan, live) && !paths.is_empty() => {
                let more = if paths.len() > 5 { ", and more" } else { "" };
                self.announce(
                    *kind,
                    Cause::Edited,
                    format!(
                        "{kind} {key} was edited; restored {}{more}",
                        paths[..paths.len().min(5)].join(", ")
                    ),
                );
            }
            _ => tracing::info!(proxy = %self.record.proxy, "updated {kind} {key}"),
        }
        Ok(stored)
    }

    async fn create(
        &mut self,
        blueprint: &Blueprint,
        desired: &Desired,
        plan: &Plan,
    ) -> Result<Value, Failure> {
        let Desired { kind, key, .. } = desired;
        if !self.is_wanted {
            self.confirm_gateway(blueprint).await?;
            self.is_wanted = true;
        }
        let entry = self.record.entry(*kind, key).cloned();
        let replacing = entry.as_ref().and_then(|entry| entry.replacing.clone());
        let mut object = plan.object.clone();
        plan::carry(
            &mut object,
            replacing
                .iter()
                .flat_map(|replacing| replacing.carried.clone()),
        );
        let (stored, note) = match kind {
            Kind::Deployment | Kind::DaemonSet => {
                self.create_workload(blueprint, *kind, object, entry.is_some())
                    .await?
            }
            Kind::Service => {
                self.create_service(blueprint, object, replacing.is_some())
                    .await?
            }
            _ => (self.create_only(*kind, object).await?, ""),
        };
        self.remember(desired, plan, &stored);
        let new = self.record.claim(*kind, key, uid(&stored));
        new.admitted = plan::admitted(&plan.object, &stored).filter(|_| {
            annotation(&stored, keys::DESIRED_HASH) == annotation(&plan.object, keys::DESIRED_HASH)
        });
        new.unreachable = (!immutable::changes(*kind, &plan.object, &stored).is_empty())
            .then(|| immutable::hash(*kind, &plan.object));
        match (entry, replacing) {
            (_, Some(replacing)) => self.announce(
                *kind,
                Cause::Immutable,
                format!(
                    "recreated {kind} {key} to change {}{note}",
                    replacing.changes
                ),
            ),
            (Some(_), None) => self.announce(
                *kind,
                Cause::Deleted,
                format!("{kind} {key} was deleted; created it again{note}"),
            ),
            (None, None) => tracing::info!(proxy = %self.record.proxy, "created {kind} {key}"),
        }
        Ok(stored)
    }

    /// An apply, because fields written by a POST are never removed by later applies. No object
    /// has this resourceVersion, so it conflicts with any that exists, and is ignored otherwise.
    pub(super) async fn create_only(&self, kind: Kind, mut object: Value) -> client::Result<Value> {
        set(&mut object, &["metadata", "resourceVersion"], "1");
        self.client.apply(kind, &object, Mode::Write).await
    }

    async fn create_service(
        &self,
        blueprint: &Blueprint,
        mut service: Value,
        is_replacement: bool,
    ) -> Result<(Value, &'static str), Failure> {
        self.ask_for_last_address(blueprint, &mut service);
        let mut note = match text(&service, &["spec", "type"]) {
            "LoadBalancer" if address::is_asking(&service) => {
                "; it asks for the address that it had"
            }
            "LoadBalancer" => "; its load balancer's address may change",
            _ => "",
        };
        let Some(allocations) = &self.record.allocations else {
            return Ok((self.create_only(Kind::Service, service).await?, note));
        };
        allocations.carry_into(&mut service);
        let started = tokio::time::Instant::now();
        loop {
            let error = match self.create_only(Kind::Service, service.clone()).await {
                Ok(stored) => return Ok((stored, note)),
                Err(error) => error,
            };
            let refused = Allocations::refused(&service, &error);
            let is_carried = allocations.includes(&refused);
            if is_carried && is_taken(&error) && started.elapsed() < RELEASE_TIME {
                tokio::time::sleep(started.elapsed() / 8).await;
            } else if !refused.is_null() && (is_carried || is_replacement) {
                note = "; an address or port that it should have is taken, and its load balancer's address may change";
                Allocations::unpin(&mut service, |value| *value == refused);
                // We deleted it for a value that cannot be had after all. Better the old value than no Service.
                if !is_carried {
                    allocations.carry_into(&mut service);
                }
            } else if error.is_refusal() && address::withdraw(&mut service) {
                note = "; it may not ask for the address that it had, so that may change";
            } else {
                return Err(error.into());
            }
        }
    }

    /// Returns the object if the server took the change in place after all.
    async fn recreate(
        &mut self,
        blueprint: &Blueprint,
        desired: &Desired,
        plan: &Plan,
        live: &Value,
        changes: &str,
    ) -> Result<Option<Value>, Failure> {
        let Desired { kind, key, .. } = desired;
        if self.is_accepted_in_place(*kind, plan, live).await? {
            return self.apply(desired, plan, live).await.map(Some);
        }
        self.validate_replacement(*kind, plan, live).await?;
        self.confirm_permission(blueprint).await?;
        let entry = self.record.claim(*kind, key, uid(live));
        entry.autoscaled = plan.autoscaled;
        entry.replacing = Some(Box::new(Replacing {
            changes: changes.into(),
            carried: plan::foreign_values(live),
        }));
        if *kind == Kind::Service {
            self.record.allocations =
                Some(Box::new(Allocations::of(live).in_families_of(&plan.object)));
        }
        self.save().await?;
        if kind.is_workload() {
            self.prepare_children(blueprint, *kind, &plan.object, live)
                .await?;
        }
        self.client
            .delete(*kind, key, uid(live), kind.is_workload())
            .await?;
        Ok(None)
    }

    async fn is_accepted_in_place(
        &self,
        kind: Kind,
        plan: &Plan,
        live: &Value,
    ) -> client::Result<bool> {
        match self
            .client
            .apply(kind, &guarded(&plan.object, live), Mode::DryRun)
            .await
        {
            Ok(result) => Ok(immutable::changes(kind, &plan.object, &result).is_empty()),
            Err(error) if immutable::is_refusal_to_change(&error) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// A dry-run create under the taken name gets as far as AlreadyExists only if the object is valid.
    async fn validate_replacement(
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
            if ip.parse::<std::net::IpAddr>().is_ok() && self.is_cluster_ip_taken(ip).await? {
                let message = format!(
                    "Service {}: spec.clusterIP: another Service has {ip}",
                    ObjectKey::of(live)
                );
                return Err(Failure::Blocked(Problem::new(
                    reason::WRITE_FAILED,
                    message,
                )));
            }
        }
        match self.client.create(kind, &probe, Mode::DryRun).await {
            Err(error)
                if error.code() == 409
                    || (error.code() == 403 && quota::fits_without(live, &error.to_string())) =>
            {
                Ok(())
            }
            result => Ok(result.map(drop)?),
        }
    }

    /// Page by page, because the field selector for this needs Kubernetes 1.31.
    async fn is_cluster_ip_taken(&self, ip: &str) -> client::Result<bool> {
        for namespace in self.installation.scopes(Kind::Service) {
            let services = Selection::all(Kind::Service, namespace);
            let mut next = None;
            loop {
                let page = self.client.page(&services, next).await?;
                if page
                    .objects
                    .iter()
                    .flat_map(|service| items(&service["spec"]["clusterIPs"]))
                    .any(|held| held == ip)
                {
                    return Ok(true);
                }
                next = page.next;
                if next.is_none() {
                    break;
                }
            }
        }
        Ok(false)
    }

    /// Asks the API server whether it would take new settings, before they replace the accepted ones.
    pub(super) async fn vet(
        &self,
        job: &Job,
        blueprint: &Blueprint,
        candidate: &Settings,
    ) -> Result<(), Failure> {
        let before = match &self.record.settings {
            Some(accepted) => self
                .render(job, blueprint, accepted)
                .map(|rendered| rendered.objects)
                .unwrap_or_default(),
            None if self.record.adopted_as.is_some() => Vec::new(),
            // A new proxy has nothing to lose, and its real writes will say what is wrong.
            None => return Ok(()),
        };
        for desired in self
            .render(job, blueprint, candidate)?
            .objects
            .iter()
            .filter(|desired| !before.contains(desired))
        {
            let Desired { kind, key, .. } = desired;
            let live = self.client.get(*kind, key).await?;
            let plan = plan(&self.context(blueprint), desired, live.as_ref());
            let result = match (&plan.step, &live) {
                (Step::Recreate(_), Some(live)) => {
                    self.validate_replacement(*kind, &plan, live).await
                }
                (Step::Create | Step::Apply(_), _) => self
                    .client
                    .apply(*kind, &plan.object, Mode::DryRun)
                    .await
                    .map(drop)
                    .map_err(Failure::from),
                _ => Ok(()),
            };
            let refusal = match result {
                Err(Failure::Api(error)) if error.is_refusal() || is_taken(&error) => {
                    format!("the API server refuses {kind} {key}: {error}")
                }
                Err(Failure::Blocked(problem)) => problem.message,
                Err(failure) => return Err(failure),
                Ok(()) => continue,
            };
            return Err(Failure::Blocked(Problem::new(
                reason::INVALID_PARAMETERS,
                refusal,
            )));
        }
        Ok(())
    }
}

/// Whether the live object was made from what we want now, so that any difference is someone's edit.
fn is_heal(plan: &Plan, live: &Value) -> bool {
    [annotation(&plan.object, keys::DESIRED_HASH), ""]
        .contains(&annotation(live, keys::DESIRED_HASH))
}

/// Makes an apply fail if the object has been replaced, or if a count that we only repeat has moved.
fn guarded(object: &Value, live: &Value) -> Value {
    let mut object = object.clone();
    set(&mut object, &["metadata", "uid"], uid(live));
    if object["spec"]["replicas"].is_number() {
        set(
            &mut object,
            &["metadata", "resourceVersion"],
            live["metadata"]["resourceVersion"].clone(),
        );
    }
    object
}
