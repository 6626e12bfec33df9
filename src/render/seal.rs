//! What no label, annotation or patch can change: kind, namespace, owner and identity.

use serde_json::{Value, json};

use super::{inputs::Inputs, outputs::Desired};
use crate::{
    api::{Kind, Labels, ObjectKey},
    field_error::FieldError,
    json::{map_at, text},
    model::{ProxyId, keys, label_value},
};

/// The labels that an object starts with.
pub fn labels(inputs: &Inputs) -> Labels {
    let (blueprint, installation) = (inputs.blueprint, inputs.installation);
    let managed_by = if installation.compatibility.labels_all_as_pods() {
        &installation.pods_managed_by
    } else {
        "gatewright"
    };
    let mut labels = Labels::from([
        (keys::MANAGED_BY.into(), managed_by.into()),
        (keys::CLASS_NAME.into(), label_value(&blueprint.class)),
    ]);
    if let ProxyId::Gateway(key) = &blueprint.id {
        labels.insert(keys::GATEWAY_NAME.into(), label_value(&key.name));
    }
    labels.extend(blueprint.labels.clone());
    labels
}

/// Rewrites the `metadata` of an object or a pod template, keeping only the user's labels and
/// annotations.
pub fn metadata(holder: &mut Value, id: &ProxyId) -> Result<(), FieldError> {
    let mut sealed = json!({});
    for field in ["labels", "annotations"] {
        let mut entries = std::mem::take(map_at(holder, &["metadata", field]));
        entries.retain(|key, _| {
            !key.starts_with(keys::PREFIX) && !key.starts_with(keys::OWNING_PREFIX)
        });
        if let Some((key, _)) = entries.iter().find(|(_, value)| !value.is_string()) {
            let message = format!("the value of {key} in metadata.{field} must be a string");
            return Err(FieldError::new("patch", message));
        }
        *map_at(&mut sealed, &[field]) = entries;
    }
    for (key, value) in id.labels() {
        map_at(&mut sealed, &["labels"]).insert(key, value.into());
    }
    if label_value(id.name()) != id.name() {
        map_at(&mut sealed, &["annotations"]).insert(keys::FULL_NAME.into(), id.name().into());
    }
    map_at(holder, &[]).insert("metadata".into(), sealed);
    Ok(())
}

/// Sets the identity of a patched object, whatever the patch made of it.
pub fn object(inputs: &Inputs, kind: Kind, mut object: Value) -> Result<Desired, FieldError> {
    let blueprint = inputs.blueprint;
    let key = ObjectKey::new(&blueprint.namespace, text(&object, &["metadata", "name"]));
    if !key.has_valid_name() {
        let message = format!("{:?} is not a valid name", key.name);
        return Err(FieldError::new("name", message));
    }
    let finalizers = object["metadata"]["finalizers"].clone();
    metadata(&mut object, &blueprint.id)?;

    let annotations = map_at(&mut object, &["metadata", "annotations"]);
    annotations.insert(keys::INSTALLATION.into(), inputs.installation.id().into());
    if blueprint.adopted {
        annotations.insert(keys::ADOPTED_AS.into(), blueprint.name.as_str().into());
    }
    // A Gateway read from a file has no UID yet.
    let has_owner = !blueprint.owner.is_empty();
    if has_owner {
        annotations.insert(keys::OWNER.into(), blueprint.owner.as_str().into());
    }
    let metadata = map_at(&mut object, &["metadata"]);
    metadata.insert("name".into(), json!(key.name));
    metadata.insert("namespace".into(), json!(key.namespace));
    if finalizers.is_array() {
        metadata.insert("finalizers".into(), finalizers);
    }
    if blueprint.gateway_owns && has_owner {
        metadata.insert(
            "ownerReferences".into(),
            json!([blueprint.gateway_reference()]),
        );
    }
    let fields = map_at(&mut object, &[]);
    fields.remove("status");
    fields.insert("apiVersion".into(), kind.api_version().into());
    fields.insert("kind".into(), kind.name().into());
    Ok(Desired {
        kind,
        key,
        object,
        may_borrow: false,
    })
}
