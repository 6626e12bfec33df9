//! The EnvoyPatchPolicies of a proxy, in the order that they apply, and their status.

use std::sync::Arc;

use crate::{
    api::{Kind, ObjectKey, parse_noting_unknown, patch_policy::PatchSpec},
    field_error::{FieldError, require},
    model::{Condition, Culprit, Frame, PatchPolicy, Problem, ProxyId, reason},
    policy::{Lookup, Policy, WAS_IN_FORCE},
    resolve::{dependencies::Input, reader::Reader},
};

const KIND: Kind = Kind::EnvoyPatchPolicy;

pub fn resolve(reader: &mut Reader, frame: &Frame) -> Box<[Arc<PatchPolicy>]> {
    let id = &frame.blueprint.id;
    let class = (
        Kind::GatewayClass,
        ObjectKey::global(&frame.blueprint.class),
    );
    let mut targets = vec![class];
    targets.extend(frame.gateways().map(|it| (it.kind, it.meta.key.clone())));

    let mut applied = Vec::new();
    for (kind, key) in &targets {
        let is_the_proxys = matches!(id, ProxyId::Fleet(_)) == (*kind == Kind::GatewayClass);
        let naming = reader.policies(&Lookup::Naming(*kind, key.clone()));
        for policy in naming.iter().filter(|policy| policy.key.kind == KIND) {
            reader.note(Input::Object(KIND, &policy.key.object));
            let mut conditions = Vec::new();
            match accept(reader, frame, policy, is_the_proxys) {
                Ok(patch) => {
                    conditions.push(Condition::unless(Condition::ACCEPTED, None));
                    let rejection = rejection(reader, &patch);
                    if rejection.is_none() {
                        applied.push((patch.clone(), policy));
                    }
                    let problem = rejection.or_else(|| failure(reader, id, &patch));
                    conditions.push(Condition::unless(Condition::PROGRAMMED, problem));
                }
                Err(problem) => {
                    conditions.push(Condition::new(Condition::ACCEPTED, false, problem));
                }
            }
            // Anyone can name a class, and must not hold a takeover back with that.
            if is_the_proxys && (*kind == Kind::Gateway || policy.was_in_force) {
                note_loss(reader, frame, policy, &conditions);
            }
            reader.set_status((KIND, &policy.key.object), (*kind, key), conditions);
        }
    }
    applied.sort_by_key(|(patch, policy)| (patch.spec.priority, policy.seniority()));
    applied.into_iter().map(|(patch, _)| patch).collect()
}

fn note_loss(reader: &mut Reader, frame: &Frame, policy: &Policy, conditions: &[Condition]) {
    if conditions.iter().any(|condition| !condition.status) {
        for gateway in frame.gateways() {
            let what = format!("{KIND} {} is not enforced", policy.key.object);
            reader.note_unsupported(&gateway.meta.key, what);
        }
    }
}

/// For a policy that names anything but a Gateway or a class.
pub fn wrong_target() -> Problem {
    let message = "must be a Gateway, or the GatewayClass if its Gateways are merged";
    Problem::new(reason::INVALID, message).at("spec.targetRef")
}

fn accept(
    reader: &mut Reader,
    frame: &Frame,
    policy: &Policy,
    is_the_proxys: bool,
) -> Result<Arc<PatchPolicy>, Problem> {
    let installation = reader.installation;
    if !(installation.enable_envoy_patch_policy && installation.compatibility.takes_patches()) {
        let mut message =
            "patches are off; the installer can set features.envoyPatchPolicy and compatibility"
                .to_owned();
        if policy.was_in_force {
            message = format!("{message}; {WAS_IN_FORCE}");
        }
        return Err(Problem::new(reason::DISABLED, message));
    }
    if let Some(problem) = policy.problem() {
        return Err(problem.clone());
    }
    if !is_the_proxys {
        return Err(wrong_target());
    }
    let text = reader.text((KIND, &policy.key.object), &policy.body)?;
    let spec = parse(text).map_err(|error| Problem::in_field(reason::INVALID, error))?;
    Ok(Arc::new(PatchPolicy {
        key: policy.key.object.clone(),
        spec,
        settings: frame.settings.clone(),
        work: installation.limits.patch_work,
    }))
}

fn parse(text: &str) -> Result<PatchSpec, FieldError> {
    let body = serde_json::from_str(text).unwrap_or_default();
    let (spec, unknown) = parse_noting_unknown::<PatchSpec>(&body, "spec")?;
    // Without it, the rest may do something else.
    if let Some(path) = unknown.first() {
        return Err(FieldError::new(
            path,
            "is not a field that Gatewright knows",
        ));
    }
    require(spec.r#type == "JSONPatch", "spec.type", "must be JSONPatch")?;
    Ok(spec)
}

fn rejection(reader: &mut Reader, patch: &Arc<PatchPolicy>) -> Option<Problem> {
    let is_it = |culprit: &Culprit| matches!(culprit, Culprit::Patch(other) if other == patch);
    let problem = reader.rejection(is_it)?.problem(reason::INVALID, "it");
    Some(problem.at("spec.jsonPatches"))
}

/// Only translation can tell, so this unit runs again once that has tried the policy.
fn failure(reader: &mut Reader, id: &ProxyId, patch: &Arc<PatchPolicy>) -> Option<Problem> {
    reader.note(Input::PatchResults(id));
    let mut results = reader.store.patch_results.get(id).into_iter().flatten();
    match results.find(|result| result.policy == *patch) {
        Some(result) => result.problem.clone(),
        None => Some(Problem::new(
            reason::PENDING,
            "the proxy has no configuration to patch",
        )),
    }
}
