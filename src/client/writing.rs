//! Writes. Each passes the leadership gate.

use std::fmt;

use k8s_openapi::api::core::v1::Event;
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use super::{error::Result, gate::Client, reading::found, tree::Omit};
use crate::api::{Kind, Metadata, ObjectKey};

pub const FIELD_MANAGER: &str = "gatewright";

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Write,
    DryRun,
}

impl Mode {
    fn post_parameters(self) -> PostParams {
        PostParams {
            dry_run: self == Self::DryRun,
            field_manager: Some(FIELD_MANAGER.into()),
        }
    }

    fn patch_parameters(self) -> PatchParams {
        PatchParams {
            dry_run: self == Self::DryRun,
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        }
    }
}

/// As the query of a URL. Only code that was written against a release uses it.
impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write => write!(f, "fieldManager={FIELD_MANAGER}"),
            Self::DryRun => write!(f, "fieldManager={FIELD_MANAGER}&dryRun=All"),
        }
    }
}

/// How far a delete got.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Deletion {
    /// The name is free.
    Gone,
    /// A finalizer or a grace period may keep the object for a while.
    Terminating,
}

impl Deletion {
    /// Some kinds, such as Service, answer with the object even when it has gone at once.
    /// Others answer with a Status, which is never marked.
    fn of(answer: &Value) -> Self {
        if Metadata::of(answer).is_terminating() {
            Self::Terminating
        } else {
            Self::Gone
        }
    }
}

impl Client {
    async fn write(&self, kind: Kind, request: http::Request<Vec<u8>>) -> Result<Value> {
        let text = self.gated(kind, self.kube.request_text(request)).await?;
        let decoder = self.decoder(Omit::when_reading(kind));
        decoder.decode(text.as_bytes()).await
    }

    /// Server-side apply, which takes over the fields that others have set.
    pub async fn apply(&self, kind: Kind, object: &Value, mode: Mode) -> Result<Value> {
        let key = ObjectKey::of(object);
        let request = self.collection(kind, &key.namespace)?.patch(
            &key.name,
            &mode.patch_parameters().force(),
            &Patch::Apply(object),
        )?;
        self.write(kind, request).await
    }

    pub async fn create(&self, kind: Kind, object: &Value, mode: Mode) -> Result<Value> {
        let key = ObjectKey::of(object);
        let request = self
            .collection(kind, &key.namespace)?
            .create(&mode.post_parameters(), object.to_string().into_bytes())?;
        self.write(kind, request).await
    }

    pub(crate) async fn create_event(&self, event: &Event) -> Result<()> {
        let namespace = event.metadata.namespace.as_deref().unwrap_or_default();
        let events = Api::<Event>::namespaced(self.kube(), namespace);
        let parameters = Mode::Write.post_parameters();
        self.gated(Kind::Event, events.create(&parameters, event))
            .await?;
        Ok(())
    }

    pub async fn replace(&self, kind: Kind, object: &Value) -> Result<Value> {
        let key = ObjectKey::of(object);
        let request = self.collection(kind, &key.namespace)?.replace(
            &key.name,
            &Mode::Write.post_parameters(),
            object.to_string().into_bytes(),
        )?;
        self.write(kind, request).await
    }

    /// A strategic merge patch.
    pub async fn patch(
        &self,
        kind: Kind,
        key: &ObjectKey,
        patch: &Value,
        mode: Mode,
    ) -> Result<Value> {
        let request = self.collection(kind, &key.namespace)?.patch(
            &key.name,
            &mode.patch_parameters(),
            &Patch::Strategic(patch),
        )?;
        self.write(kind, request).await
    }

    /// A JSON merge patch, for custom kinds, which take no strategic one.
    pub(crate) async fn merge(&self, kind: Kind, key: &ObjectKey, patch: &Value) -> Result<Value> {
        let request = self.collection(kind, &key.namespace)?.patch(
            &key.name,
            &Mode::Write.patch_parameters(),
            &Patch::Merge(patch),
        )?;
        self.write(kind, request).await
    }

    pub async fn patch_status(
        &self,
        kind: Kind,
        key: &ObjectKey,
        resource_version: &str,
        status: Value,
    ) -> Result<Value> {
        let patch =
            json!({ "metadata": { "resourceVersion": resource_version }, "status": status });
        let request = self.collection(kind, &key.namespace)?.patch_subresource(
            "status",
            &key.name,
            &Mode::Write.patch_parameters(),
            &Patch::Merge(&patch),
        )?;
        self.write(kind, request).await
    }

    /// Deletes exactly the object with this UID. With `orphan`, what it owns stays.
    pub async fn delete(&self, kind: Kind, key: &ObjectKey, uid: &str, orphan: bool) -> Result<()> {
        self.start_deletion(kind, key, uid, orphan).await?;
        Ok(())
    }

    /// Like [`Self::delete`], and says whether the object has gone.
    pub(crate) async fn start_deletion(
        &self,
        kind: Kind,
        key: &ObjectKey,
        uid: &str,
        orphan: bool,
    ) -> Result<Deletion> {
        let mut parameters = if orphan {
            DeleteParams::orphan()
        } else {
            DeleteParams::background()
        };
        parameters.preconditions = Some(Preconditions {
            uid: Some(uid.into()),
            resource_version: None,
        });
        let request = self
            .collection(kind, &key.namespace)?
            .delete(&key.name, &parameters)?;
        match found(self.write(kind, request).await)? {
            Some(answer) => Ok(Deletion::of(&answer)),
            None => Ok(Deletion::Gone),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deleted_object_is_terminating_only_if_the_answer_marks_it_so() {
        let object = |metadata: Value| json!({ "metadata": metadata });
        let marked = object(json!({ "deletionTimestamp": "2026-01-01T00:00:00Z" }));
        assert_eq!(Deletion::of(&marked), Deletion::Terminating);
        assert_eq!(Deletion::of(&object(json!({}))), Deletion::Gone);
        assert_eq!(
            Deletion::of(&json!(kube::core::Status::success())),
            Deletion::Gone
        );
    }
}
