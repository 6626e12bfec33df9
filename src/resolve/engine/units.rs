//! Runs one unit, stores its result, and marks what follows from that.

use std::{mem::discriminant, sync::Arc};

use super::Engine;
use crate::{
    api::{Kind, ObjectKey},
    model::{Binding, Condition, ExtensionRules, Frame, GeoDatabases, Proxy, ProxyId},
    resolve::{
        ancestors,
        attach::{self, ResolvedRoute},
        dependencies::{CompileKey, Input, Unit},
        endpoints, frame, holdings,
        ledger::Subject,
        ownership::{self, Ownership},
        parameters,
        reader::{Notes, Reader},
        sources, takers,
    },
};

impl Engine {
    pub(super) fn run(&mut self, unit: &Unit) {
        match unit {
            Unit::Class(key) => self.run_class(unit, key),
            Unit::Gateway(key) => self.run_gateway(unit, key),
            Unit::Policy(key) => self.run_policy(unit, key),
            Unit::Frame(id) => self.run_frame(unit, id),
            Unit::Route(kind, key) => self.run_route(unit, (*kind, key.clone())),
            Unit::Endpoints(id, cluster) => self.run_endpoints(unit, id, cluster),
        }
    }

    fn reader(&self) -> Reader<'_> {
        Reader::new(&self.installation, &self.store, &self.compilations)
    }

    fn run_class(&mut self, unit: &Unit, key: &ObjectKey) {
        let mut reader = Reader::new(&self.installation, &self.store, &self.compilations);
        let mut accepted = None;
        if let Some(class) = self.store.classes.get(key)
            && class.spec.controller_name == self.installation.controller_name
        {
            let refusal = parameters::of_class(&mut reader, class, &mut self.interner).err();
            accepted = Some(Condition::unless(Condition::ACCEPTED, refusal));
        }
        if !self.record_notes(unit, reader.notes) {
            return;
        }
        if self.classes.remove(key).is_some() || accepted.is_some() {
            self.outcome
                .report
                .insert((Kind::GatewayClass, key.clone()));
        }
        self.classes
            .extend(accepted.map(|accepted| (key.clone(), accepted)));
    }

    fn run_gateway(&mut self, unit: &Unit, key: &ObjectKey) {
        let mut reader = Reader::new(&self.installation, &self.store, &self.compilations);
        let ownership = ownership::decide(&mut reader, key, &self.records, &mut self.interner);
        // The class's own unit reports on the class's EnvoyProxy.
        reader
            .notes
            .verdicts
            .retain(|verdict| matches!(verdict.ancestor, (Kind::Gateway, _)));
        if self.record_notes(unit, reader.notes) {
            self.set_owner(key, ownership);
        } else if self.member(key).is_none() {
            // It waits for its parameters, and must not pass for gone or foreign meanwhile.
            self.set_owner(key, Ownership::Unknown);
        }
    }

    fn run_policy(&mut self, unit: &Unit, key: &Arc<CompileKey>) {
        let mut reader = self.reader();
        let compiled = sources::compile(&mut reader, key);
        // A policy that works stays in force while its next module is downloaded.
        let earlier = self.compilations.get(key);
        let stays = reader.notes.awaits_a_module && earlier.is_some_and(|it| it.effects.is_ok());
        if !self.record_notes(unit, reader.notes) || stays {
            return;
        }
        let (sizes, limits) = (&mut self.compiled_sizes, &self.installation.limits);
        let compiled = compiled.zip(self.store.policies.get(&key.own));
        let compiled =
            compiled.map(|(compiled, policy)| sizes.admit(key, policy, compiled, limits));
        if compiled.is_none() {
            sizes.release(key, limits);
        }
        self.dirty.extend(sizes.moved.drain(..).map(Unit::Policy));
        if self.compilations.set(key, compiled) {
            self.touch(Input::Compiled(key).token());
        }
    }

    fn run_frame(&mut self, unit: &Unit, id: &ProxyId) {
        let mut reader = self.reader();
        let keys = self
            .members
            .range((id.clone(), ObjectKey::default())..)
            .take_while(|(proxy, _)| proxy == id);
        let mut members: Vec<_> = keys.filter_map(|(_, key)| self.member(key)).collect();
        members.sort_by_key(|member| member.gateway.meta.seniority());
        let earlier_ports = self
            .container_ports
            .get(id)
            .map(Vec::as_slice)
            .unwrap_or_default();
        let frame = if members.is_empty() {
            None
        } else {
            Some(frame::resolve(
                &mut reader,
                id,
                &members,
                self.records.get(id),
                earlier_ports,
            ))
        };
        if self.record_notes(unit, reader.notes) {
            self.set_frame(id, frame);
        }
    }

    fn run_route(&mut self, unit: &Unit, subject: Subject) {
        let (kind, _) = subject;
        let mut quotas = std::mem::take(&mut self.quotas);
        let route = self.store.routes.get(&subject);
        quotas.follow(
            &subject,
            route.map(|route| &route.meta),
            &self.installation.limits,
        );
        let mut reader = self.reader();
        let proxies_of = |kind, key: &ObjectKey| self.proxies_of(kind, key).collect();
        let resolved = route
            .and_then(|route| attach::resolve(&mut reader, &mut quotas, kind, route, proxies_of));
        if let Some(resolved) = &resolved {
            ancestors::follow_parent_refs(&mut reader.notes.verdicts, resolved);
        }
        if self.record_notes(unit, reader.notes) {
            self.set_route(subject, resolved);
        }
        let moved = quotas.moved.drain(..);
        self.dirty
            .extend(moved.map(|(kind, key)| Unit::Route(kind, key)));
        self.quotas = quotas;
    }

    fn run_endpoints(&mut self, unit: &Unit, id: &ProxyId, cluster: &Arc<str>) {
        let mut reader = Reader::new(&self.installation, &self.store, &self.compilations);
        if let Some(proxy) = self.proxies.get_mut(id)
            && let Some(used) = proxy.clusters.get_mut(cluster)
            && endpoints::refresh(&mut reader, used, &proxy.frame)
        {
            proxy.changes.clusters.insert(cluster.clone());
            proxy.changes.endpoints.insert(cluster.clone());
            self.outcome.translate.insert(id.clone());
        }
        self.record_notes(unit, reader.notes);
    }

    /// Returns whether the unit had all its inputs. If not, they are asked for, and its old result
    /// stays.
    fn record_notes(&mut self, unit: &Unit, mut notes: Notes) -> bool {
        // Only the controller looks names up.
        if !self.holding.is_sparing {
            notes.awaited_names.clear();
        }
        let dropped = self.dependencies.set(unit, &notes.reads);
        self.dropped_reads.extend(dropped);
        for issuer in std::mem::take(&mut notes.issuers) {
            let new = self.store.provided.issuers.want(issuer);
            self.outcome.discover.extend(new);
        }
        for source in std::mem::take(&mut notes.modules) {
            let new = self.store.provided.modules.want(source);
            self.outcome.download.extend(new);
        }
        if !notes.had_all_inputs() {
            let awaited = notes.awaited_objects.iter().map(holdings::token);
            self.dependencies.wait_for_all(unit, awaited.collect());
            self.request(notes);
            return false;
        }
        self.outcome
            .report
            .extend(self.ledger.set_verdicts(unit, notes.verdicts));
        let affected = self.ledger.set_unsupported(unit, notes.unsupported);
        // A takeover waits on what is unsupported.
        if self.installation.take_over_from.is_some() {
            for gateway in affected {
                if let Some(member) = self.member(&gateway) {
                    self.outcome.provision.insert(member.proxy.clone());
                }
            }
        }
        true
    }

    fn request(&mut self, notes: Notes) {
        for subject in notes.awaited_objects {
            self.ask_for(subject);
        }
        let names = notes.awaited_names.into_iter();
        self.outcome
            .look_up
            .extend(names.filter_map(|name| self.store.names.want(name)));
        for key in notes.awaited_policies.into_iter().map(Arc::new) {
            if self.compilations.want(&key) {
                self.dirty.insert(Unit::Policy(key));
            }
        }
    }

    fn set_owner(&mut self, key: &ObjectKey, new: Ownership) {
        let old = self.owners.swap_remove(key);
        let is_ours = matches!(new, Ownership::Ours(_));
        if matches!(old, Some(Ownership::Ours(_))) != is_ours {
            self.count_served(&key.namespace, is_ours);
        }
        if old.as_ref() != Some(&new) {
            for id in old.iter().flat_map(Ownership::proxies) {
                self.members.remove(&(id.clone(), key.clone()));
                self.dirty.insert(Unit::Frame(id.clone()));
            }
            for id in new.proxies() {
                self.members.insert((id.clone(), key.clone()));
                self.dirty.insert(Unit::Frame(id.clone()));
                // The end of a move leaves the new proxy's frame as it is, but not its record.
                self.outcome.provision.insert(id.clone());
            }
            // What we left behind, in objects and in routes' status, may now be due for removal.
            self.outcome.provision.insert(ProxyId::Gateway(key.clone()));
            self.outcome.report.insert((Kind::Gateway, key.clone()));
            self.report_policies_naming(&(Kind::Gateway, key.clone()));
            if old.as_ref().map(discriminant) != Some(discriminant(&new)) {
                self.touch(Input::Parent(Kind::Gateway, key).token());
            }
        }
        if new != Ownership::Gone && self.installation.serves(key) {
            self.owners.insert(key.clone(), new);
        }
    }

    fn set_frame(&mut self, id: &ProxyId, new: Option<Frame>) {
        let old = self.proxies.get(id).map(|proxy| proxy.frame.clone());
        if old.as_deref() == new.as_ref() {
            return;
        }
        let settings = new.as_ref().and_then(|frame| frame.settings.as_ref());
        let image = &self.installation.proxy_image;
        let envoy = settings.and_then(|settings| settings.workload().envoy_version(image));
        let databases = settings.and_then(|settings| GeoDatabases::of(settings));
        let rules = settings.and_then(|settings| ExtensionRules::of(settings));
        if self.store.put_envoy(id, envoy, databases, rules) {
            self.touch(Input::Envoy(id).token());
        }
        for (frame, other) in [
            (old.as_deref(), new.as_ref()),
            (new.as_ref(), old.as_deref()),
        ] {
            for parent in frame.iter().flat_map(|frame| &frame.parents) {
                let (kind, key) = (parent.kind, &parent.meta.key);
                let is_as_before = frame
                    .zip(other)
                    .is_some_and(|(frame, other)| takers::see_no_difference(frame, other, parent));
                if !is_as_before {
                    self.touch(Input::Parent(kind, key).token());
                }
                self.outcome.report.insert((kind, key.clone()));
            }
        }
        // Settings say which addresses a Service has.
        if let Some(proxy) = self.proxies.get(id)
            && new
                .as_ref()
                .is_none_or(|new| new.settings != proxy.frame.settings)
        {
            self.dirty.extend(
                proxy
                    .clusters
                    .keys()
                    .map(|name| Unit::Endpoints(id.clone(), name.clone())),
            );
        }
        match (new.map(Arc::new), self.proxies.get_mut(id)) {
            (Some(frame), Some(proxy)) => proxy.set_frame(frame),
            (Some(frame), None) => {
                self.proxies.insert(id.clone(), Proxy::new(frame));
            }
            (None, _) => {
                self.proxies.remove(id);
            }
        }
        self.outcome.translate.insert(id.clone());
        self.outcome.provision.insert(id.clone());
    }

    fn set_route(&mut self, subject: Subject, new: Option<ResolvedRoute>) {
        self.outcome.report.insert(subject.clone());
        if self.routes.get(&subject) == new.as_ref() {
            return;
        }
        let old = self.routes.swap_remove(&subject);
        if old.is_some() != new.is_some() {
            let (_, key) = &subject;
            self.count_served(&key.namespace, new.is_some());
        }
        // Binding before unbinding keeps the clusters that both versions use.
        for binding in new.iter().flat_map(|route| &route.bindings) {
            self.change_binding(binding, Proxy::bind);
        }
        for binding in old.iter().flat_map(|route| &route.bindings) {
            self.change_binding(binding, Proxy::unbind);
        }
        if let Some(new) = new {
            self.routes.insert(subject, new);
        }
    }

    /// `change` returns the clusters that came or went.
    fn change_binding(
        &mut self,
        binding: &Arc<Binding>,
        change: fn(&mut Proxy, &Arc<Binding>) -> Vec<Arc<str>>,
    ) {
        let Some(proxy) = self.proxies.get_mut(&binding.proxy) else {
            return;
        };
        for cluster in change(proxy, binding) {
            self.dirty
                .insert(Unit::Endpoints(binding.proxy.clone(), cluster));
        }
        self.outcome.translate.insert(binding.proxy.clone());
        if let Some(listener) = proxy.frame.listener(&binding.listener) {
            self.outcome.report.insert(listener.parent.clone());
        }
        for wildcard in std::mem::take(&mut proxy.recounted) {
            self.touch(Input::HostsUnder(&binding.proxy, &wildcard).token());
        }
    }
}
