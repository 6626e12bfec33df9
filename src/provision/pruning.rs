//! Which of a proxy's objects are no longer wanted, and which of those may go now.

use std::{collections::BTreeSet, sync::Arc};

use super::{observed::Observed, record::Record};
use crate::{
    api::{Kind, ObjectKey},
    render::Desired,
};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectId {
    pub kind: Kind,
    pub key: ObjectKey,
}

/// How far the rendered objects have come in taking over from the unwanted ones.
pub struct Successor<'a> {
    pub namespace: &'a str,
    pub is_rolled_out: bool,
    /// Its Service has an address, and the recreate policy lets an older Service go.
    pub replaces_service: bool,
}

/// Every generated object that the record or the watch says is ours.
pub fn owned_objects(record: &Record, observed: &[Arc<Observed>]) -> BTreeSet<ObjectId> {
    let mut owned = BTreeSet::new();
    for object in observed {
        if Kind::GENERATED.contains(&object.kind)
            && object.marked_for.as_deref() == Some(&record.owner)
        {
            owned.insert(ObjectId {
                kind: object.kind,
                key: object.key.clone(),
            });
        }
    }
    for entry in &record.objects {
        owned.insert(ObjectId {
            kind: entry.kind,
            key: entry.key.clone(),
        });
    }
    owned
}

pub fn unwanted(
    record: &Record,
    observed: &[Arc<Observed>],
    wanted: &[Desired],
) -> BTreeSet<ObjectId> {
    let mut objects = owned_objects(record, observed);
    objects.retain(|object| {
        !wanted
            .iter()
            .any(|desired| desired.kind == object.kind && desired.key == object.key)
    });
    objects
}

pub fn old_service(unwanted: &BTreeSet<ObjectId>) -> Option<&ObjectKey> {
    let service = unwanted
        .iter()
        .find(|object| object.kind == Kind::Service)?;
    Some(&service.key)
}

/// The unwanted objects that no traffic depends on any more.
pub fn due<'a>(unwanted: &'a BTreeSet<ObjectId>, successor: &Successor) -> Vec<&'a ObjectId> {
    let is_elsewhere = |key: &ObjectKey| *key.namespace != *successor.namespace;
    // While a Service stays in an earlier namespace, it needs its pods there.
    let service_stays_elsewhere =
        !successor.replaces_service && old_service(unwanted).is_some_and(is_elsewhere);
    let is_due = |object: &&ObjectId| {
        if is_elsewhere(&object.key) {
            return successor.is_rolled_out && !service_stays_elsewhere;
        }
        match object.kind {
            Kind::HorizontalPodAutoscaler | Kind::PodDisruptionBudget => true,
            Kind::Service => successor.replaces_service,
            _ => successor.is_rolled_out,
        }
    };
    unwanted.iter().filter(is_due).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        model::{ProxyId, keys},
        provision::observed::sample,
    };

    const OLD: [Kind; 3] = [
        Kind::Deployment,
        Kind::Service,
        Kind::HorizontalPodAutoscaler,
    ];
    const STARTING: Successor = Successor {
        namespace: "ns",
        is_rolled_out: false,
        replaces_service: false,
    };
    const ROLLED_OUT: Successor = Successor {
        is_rolled_out: true,
        ..STARTING
    };
    const REACHABLE: Successor = Successor {
        replaces_service: true,
        ..STARTING
    };
    const SERVING: Successor = Successor {
        is_rolled_out: true,
        ..REACHABLE
    };

    /// Which of an old Deployment, Service and autoscaler in `namespace` may go.
    fn may_go(namespace: &str, successor: &Successor) -> [bool; 3] {
        let unwanted = OLD
            .map(|kind| ObjectId {
                kind,
                key: ObjectKey::new(namespace, "old"),
            })
            .into();
        let due = due(&unwanted, successor);
        OLD.map(|kind| due.iter().any(|object| object.kind == kind))
    }

    #[test]
    fn each_object_stays_until_its_own_successor_works() {
        assert_eq!(may_go("ns", &STARTING), [false, false, true]);
        assert_eq!(may_go("ns", &ROLLED_OUT), [true, false, true]);
        assert_eq!(may_go("ns", &REACHABLE), [false, true, true]);
    }

    #[test]
    fn the_objects_in_an_earlier_namespace_go_together() {
        assert_eq!(may_go("earlier", &ROLLED_OUT), [false; 3]);
        assert_eq!(may_go("earlier", &REACHABLE), [false; 3]);
        assert_eq!(may_go("earlier", &SERVING), [true; 3]);
    }

    #[test]
    fn only_what_is_recorded_or_marked_for_this_owner_can_be_unwanted() {
        let marked = |kind, name, owner: &str| {
            let annotations = json!({ keys::INSTALLATION: "installation", keys::OWNER: owner });
            sample(
                kind,
                name,
                &json!({ "metadata": { "annotations": annotations } }),
            )
        };
        let observed = [
            marked(Kind::Service, "marked", "owner"),
            marked(Kind::Service, "wanted", "owner"),
            marked(Kind::Service, "theirs", "other"),
            marked(Kind::ReplicaSet, "child", "owner"),
            sample(Kind::Service, "labelled", &json!({})),
        ];
        let mut record = Record::new(ProxyId::Fleet("class".into()), "owner".into());
        record.claim(Kind::Service, &ObjectKey::new("ns", "recorded"), "uid");
        let wanted = [Desired {
            kind: Kind::Service,
            key: ObjectKey::new("ns", "wanted"),
            object: json!({}),
            may_borrow: false,
        }];
        let unwanted = unwanted(&record, &observed, &wanted);
        let names: Vec<_> = unwanted.iter().map(|object| &*object.key.name).collect();
        assert_eq!(names, ["marked", "recorded"]);
    }
}
