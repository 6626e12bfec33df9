//! What the record notes about an object as its plan is carried out.

use serde_json::Value;

use super::{
    allocations::Allocations,
    carried, immutable,
    plan::{self, Plan},
    record::{Entry, Record, Replacing},
};
use crate::{
    api::Kind,
    client::unread_values,
    json::{annotation, uid},
    model::keys,
    render::Desired,
};

/// What an answer lacks for having been cut down is not admission's doing.
fn is_whole(stored: &Value) -> bool {
    unread_values(stored).is_none()
}

impl Record {
    /// Notes that `live` is ours and as planned, which also ends a recreate.
    pub(super) fn note_reconciled(
        &mut self,
        desired: &Desired,
        plan: &Plan,
        live: &Value,
    ) -> &mut Entry {
        if desired.kind == Kind::Service && is_whole(live) {
            self.allocations = Some(Box::new(Allocations::of(live)));
        }
        let entry = self.claim(desired.kind, &desired.key, uid(live));
        entry.declared_replicas = desired.object["spec"]["replicas"].as_i64();
        entry.autoscaled = plan.autoscaled;
        entry.replacing = None;
        entry
    }

    /// Also notes what admission changed, so that it is not taken for drift.
    pub(super) fn note_applied(&mut self, desired: &Desired, plan: &Plan, stored: &Value) {
        let entry = self.note_reconciled(desired, plan, stored);
        entry.admitted = if is_whole(stored) {
            plan::admitted(&plan.object, stored)
        } else {
            None
        };
    }

    /// Also notes an immutable field that admission overrode, so that it causes no recreate.
    pub(super) fn note_created(&mut self, desired: &Desired, plan: &Plan, stored: &Value) {
        let kind = desired.kind;
        let entry = self.note_reconciled(desired, plan, stored);
        if !is_whole(stored) {
            (entry.admitted, entry.unreachable) = (None, None);
            return;
        }
        // A Deployment that we created paused has another hash. That difference has to be applied.
        let is_as_planned =
            annotation(stored, keys::DESIRED_HASH) == annotation(&plan.object, keys::DESIRED_HASH);
        entry.admitted = if is_as_planned {
            plan::admitted(&plan.object, stored)
        } else {
            None
        };
        entry.unreachable = if immutable::changes(kind, &plan.object, stored).is_empty() {
            None
        } else {
            Some(immutable::hash(kind, &plan.object))
        };
    }

    /// Notes all that the successor of `live` needs, so that a recreate can resume after a crash.
    pub(super) fn note_replacing(
        &mut self,
        desired: &Desired,
        plan: &Plan,
        live: &Value,
        changes: String,
    ) {
        if desired.kind == Kind::Service {
            let allocations = Allocations::of(live).in_families_of(&plan.object);
            self.allocations = Some(Box::new(allocations));
        }
        let entry = self.claim(desired.kind, &desired.key, uid(live));
        entry.autoscaled = plan.autoscaled;
        entry.replacing = Some(Box::new(Replacing {
            changes,
            carried: carried::foreign_values(live),
        }));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::ObjectKey,
        model::ProxyId,
        provision::{plan::Step, record::Predecessor},
    };

    fn deployment(hash: &str, team: &str) -> Value {
        json!({
            "metadata": { "uid": "uid", "annotations": { keys::DESIRED_HASH: hash } },
            "spec": { "selector": { "matchLabels": { "team": team } } },
        })
    }

    fn planned() -> (Record, Desired, Plan) {
        let object = deployment("wanted", "a");
        (
            Record::new(ProxyId::Fleet("class".into()), "owner".into()),
            Desired {
                kind: Kind::Deployment,
                key: ObjectKey::default(),
                object: object.clone(),
                may_borrow: false,
            },
            Plan {
                step: Step::Create,
                object,
                held: None,
                autoscaled: false,
            },
        )
    }

    #[test]
    fn what_admission_overrides_is_accepted_but_our_own_pause_is_not() {
        let (mut record, desired, plan) = planned();
        record.note_created(&desired, &plan, &deployment("wanted", "overridden"));
        assert!(record.objects[0].admitted.is_some() && record.objects[0].unreachable.is_some());
        record.note_created(&desired, &plan, &deployment("adopting", "a"));
        assert!(record.objects[0].admitted.is_none() && record.objects[0].unreachable.is_none());
    }

    #[test]
    fn an_answer_that_was_cut_down_gives_only_its_uid() {
        let (mut record, desired, plan) = planned();
        let mut cut = deployment("wanted", "a");
        cut["spec"] = json!({ "selector": {} });
        cut[crate::api::UNREAD] = json!(50_000);
        for note in [Record::note_created, Record::note_applied] {
            note(&mut record, &desired, &plan, &cut);
            let bare = Entry::new(desired.kind, desired.key.clone(), "uid");
            assert_eq!(record.objects, [bare]);
        }
    }

    #[test]
    fn a_missing_object_counts_as_replaced_only_until_its_successor_exists() {
        let (mut record, desired, plan) = planned();
        let predecessor = |record: &Record| record.predecessor(desired.kind, &desired.key);
        assert!(matches!(predecessor(&record), Predecessor::None));
        record.note_replacing(&desired, &plan, &deployment("old", "b"), String::new());
        assert!(matches!(predecessor(&record), Predecessor::Replaced(_)));
        record.note_created(&desired, &plan, &plan.object);
        assert!(matches!(predecessor(&record), Predecessor::Deleted));
    }
}
