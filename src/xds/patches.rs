//! EnvoyPatchPolicies, laid over a proxy's resources. Each applies whole or not at all.

mod edit;
mod layout;
mod names;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

pub(super) use self::names::Names;
use self::{
    edit::{Operation, Target},
    layout::Layout,
};
use super::{resource::Type, snapshot::Snapshot, tables::Tables};
use crate::{
    api::{ObjectKey, patch_policy::ResourcePatch},
    envoy::Rope,
    field_error::FieldError,
    model::{Frame, PatchPolicy, PatchResult, Problem, reason},
};

const PATCHABLE: [Type; 5] = [
    Type::Listener,
    Type::Routes,
    Type::Cluster,
    Type::Endpoints,
    Type::Secret,
];

#[derive(Default)]
pub struct Patches {
    /// As translation made it.
    pub unpatched: Snapshot,
    pub results: Vec<PatchResult>,
    /// In their order. A rejection is traced back through these.
    pub steps: Vec<Step>,
    memo: Memo,
}

/// One resource, as a policy left it.
#[derive(Clone)]
pub struct Step {
    pub policy: Arc<PatchPolicy>,
    pub r#type: Type,
    pub name: Arc<str>,
    pub result: Rope,
}

/// Patching is slow, and is asked for after every change to the proxy.
#[derive(Default)]
struct Memo {
    edits: HashMap<EditKey, Edit>,
    /// The route tables that a listener asks for, by its version.
    tables: HashMap<u64, Vec<String>>,
}

#[derive(PartialEq, Eq, Hash)]
struct EditKey {
    policy: ObjectKey,
    type_url: &'static str,
    name: Arc<str>,
    /// `None` if the policy creates the resource.
    input_version: Option<u64>,
}

#[derive(Clone)]
struct Edit {
    operations: Arc<[Operation]>,
    result: Result<Rope, FieldError>,
}

/// A policy's operations, by the resource that they edit.
type ByResource = BTreeMap<(Type, Arc<str>), Vec<Operation>>;

impl Patches {
    /// Returns [`Self::unpatched`] with the frame's policies applied.
    pub fn apply(&mut self, frame: &Frame, names: &Names, tables: &Tables) -> Snapshot {
        let mut run = Run {
            frame,
            names,
            tables,
            earlier: std::mem::take(&mut self.memo),
            memo: Memo::default(),
            snapshot: self.unpatched.clone(),
            steps: Vec::new(),
        };
        self.results.clear();
        for policy in &frame.patches {
            self.results.push(PatchResult {
                problem: run.apply(policy).err(),
                policy: policy.clone(),
            });
        }
        run.note_unused_tables();
        (self.memo, self.steps) = (run.memo, run.steps);
        run.snapshot
    }
}

struct Run<'a> {
    frame: &'a Frame,
    names: &'a Names,
    tables: &'a Tables,
    earlier: Memo,
    memo: Memo,
    snapshot: Snapshot,
    steps: Vec<Step>,
}

impl Run<'_> {
    fn apply(&mut self, policy: &Arc<PatchPolicy>) -> Result<(), Problem> {
        let mut edited = Vec::new();
        for ((r#type, name), operations) in self.by_resource(policy)? {
            let operations = operations.into();
            let mut inputs: Vec<_> = self.snapshot.variants(r#type, &name).map(Some).collect();
            if inputs.is_empty() {
                inputs.push(None);
            }
            let mut variants = Vec::new();
            for input in inputs {
                let result = self.edit(policy, (r#type, &name), input, &operations);
                variants.push(result.map_err(|error| Problem::in_field(reason::INVALID, error))?);
            }
            edited.push((r#type, name, variants));
        }
        for (r#type, name, variants) in edited {
            self.snapshot.set_variants(r#type, &name, &variants);
            self.steps.push(Step {
                policy: policy.clone(),
                r#type,
                name,
                result: variants[0].clone(),
            });
        }
        Ok(())
    }

    fn by_resource(&self, policy: &PatchPolicy) -> Result<ByResource, Problem> {
        let mut all = ByResource::new();
        for (index, patch) in policy.spec.json_patches.iter().enumerate() {
            let operation = Operation {
                index,
                patch: self.names.translate(&patch.operation, &self.snapshot),
            };
            let resources = self.resources(patch, &operation, &all);
            for resource in resources.map_err(|problem| problem.at(&operation.field()))? {
                all.entry(resource).or_default().push(operation.clone());
            }
        }
        Ok(all)
    }

    /// Those that one operation edits. `earlier` has what its policy may have created.
    fn resources(
        &self,
        patch: &ResourcePatch,
        operation: &Operation,
        earlier: &ByResource,
    ) -> Result<Vec<(Type, Arc<str>)>, Problem> {
        let invalid = |field, message: &str| Problem::new(reason::INVALID, message).at(field);
        let r#type = PATCHABLE.into_iter().find(|it| it.url() == patch.r#type);
        let r#type = r#type.ok_or_else(|| invalid("type", "is not a type that can be patched"))?;
        let find = |name: &str| {
            let mut found = self.names.find(r#type, name, &self.snapshot);
            if found.is_empty() && earlier.contains_key(&(r#type, name.into())) {
                found.push(name.into());
            }
            found
        };
        if operation.creates() {
            let name = operation.created_name(r#type).unwrap_or(&patch.name);
            if name.is_empty() || !find(name).is_empty() {
                let message = "must be a resource with a name that no other has";
                return Err(invalid("operation.value", message));
            }
            return Ok(vec![(r#type, name.into())]);
        }
        let found = find(&patch.name);
        if found.is_empty() {
            let kind = r#type.url().rsplit('.').next().unwrap_or_default();
            let message = format!("the proxy has no {kind} {}", patch.name);
            return Err(Problem::new(reason::RESOURCE_NOT_FOUND, message).at("name"));
        }
        Ok(found.into_iter().map(|name| (r#type, name)).collect())
    }

    fn edit(
        &mut self,
        policy: &PatchPolicy,
        (r#type, name): (Type, &Arc<str>),
        input: Option<Rope>,
        operations: &Arc<[Operation]>,
    ) -> Result<Rope, FieldError> {
        let key = EditKey {
            policy: policy.key.clone(),
            type_url: r#type.url(),
            name: name.clone(),
            input_version: input.as_ref().map(Rope::version),
        };
        let known = self.memo.edits.get(&key).or(self.earlier.edits.get(&key));
        let known = known.filter(|edit| edit.operations == *operations);
        let edit = known.cloned().unwrap_or_else(|| {
            let is_it = |step: &Step| step.r#type == r#type && step.name == *name;
            let layout = Layout {
                frame: self.frame,
                names: self.names,
                tables: self.tables,
                is_ours: input.is_some() && !self.steps.iter().any(is_it),
            };
            let target = Target {
                r#type,
                name,
                input,
            };
            Edit {
                result: edit::run(&target, operations, &layout, policy.work),
                operations: operations.clone(),
            }
        });
        self.memo.edits.insert(key, edit.clone());
        edit.result
    }

    /// A pod would never become ready if it had to take a table that it does not ask for.
    fn note_unused_tables(&mut self) {
        let all = self.snapshot.serving(Type::Routes).into_iter();
        let mut unused: BTreeSet<_> = all.map(|(name, _)| name.clone()).collect();
        for (_, listener) in self.snapshot.serving(Type::Listener) {
            let known = self.earlier.tables.remove(&listener.version());
            let tables = known.unwrap_or_else(|| layout::tables_of(listener));
            for name in &tables {
                unused.remove(name.as_str());
            }
            self.memo.tables.insert(listener.version(), tables);
        }
        self.snapshot.set_unused_tables(unused);
    }
}
