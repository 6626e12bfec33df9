//! Adds to a rule's action all that decides who is served.

use std::sync::Arc;

use super::{RuleFailure, RuleResolver};
use crate::{
    features::{authorization, ext_auth, external_auth, geoip, rerouting},
    model::{Checks, Effects, RuleAction, reason},
    resolve::policies::Carries,
};

impl RuleResolver<'_, '_> {
    /// `policies` are the restricting ones in force.
    pub(super) fn protected(
        &mut self,
        action: RuleAction,
        mut policies: Vec<Arc<Effects>>,
    ) -> Result<RuleAction, RuleFailure> {
        let mut effects = action.effects.into_vec();
        if self.place.carries() == Carries::Http {
            policies.extend(self.external_auth()?);
            let checks: Vec<_> = policies
                .iter()
                .filter_map(|each| each.checks.clone())
                .collect();
            let any = |asks: fn(&Checks) -> bool| checks.iter().any(|each| asks(each));
            if any(|checks| checks.locates_client) {
                policies.extend(self.locating()?);
            }
            effects.extend(policies.iter().cloned());
            effects.extend(rerouting::effects(&checks));
            if any(|checks| checks.read_route_metadata) {
                let (place, rule) = (self.place, self.rule.spec.name.as_deref());
                effects.push(ext_auth::route_metadata(place.kind, place.route, rule));
            }
        } else {
            let checks = policies.iter().flat_map(|each| &each.checks);
            effects.extend(checks.filter_map(|each| authorization::on_connections(each)));
        }
        Ok(RuleAction {
            effects: effects.into(),
            policies: action.policies.into_iter().chain(policies).collect(),
            ..action
        })
    }

    /// Of all the rule's ExternalAuth filters.
    fn external_auth(&mut self) -> Result<Option<Arc<Effects>>, RuleFailure> {
        let mut questions = Vec::new();
        for (index, filter) in self.rule.spec.filters.iter().enumerate() {
            let field = format!("filters[{index}]");
            let spec = external_auth::settings(filter).map_err(|error| error.within(&field))?;
            let Some(spec) = spec else { continue };
            let field = format!("{field}.externalAuth");
            let speaks_grpc = external_auth::speaks_grpc(spec);
            let cluster = self
                .called_cluster(
                    &spec.backend_ref,
                    speaks_grpc,
                    &format!("{field}.backendRef"),
                )
                .ok_or(RuleFailure::Unresolved)?;
            let question = external_auth::Question::new(spec, cluster);
            questions.push(question.map_err(|error| error.within(&field))?);
        }
        let Some(effects) = external_auth::effects(questions)? else {
            return Ok(None);
        };
        self.count_shared(&effects);
        self.unless_rejected(effects, "its ExternalAuth filter")
            .map(Some)
    }

    /// A policy that needs a database is refused where there is none.
    fn locating(&mut self) -> Result<Option<Arc<Effects>>, RuleFailure> {
        let effects = self.reader.geo_databases().map(geoip::effects);
        let taken = effects.map(|effects| self.unless_rejected(effects, "the EnvoyProxy's geoIP"));
        taken.transpose()
    }

    fn unless_rejected(
        &mut self,
        effects: Arc<Effects>,
        what: &str,
    ) -> Result<Arc<Effects>, RuleFailure> {
        match self
            .reader
            .rejection(|culprit| culprit.is_in_policy(&effects))
        {
            Some(rejection) => Err(RuleFailure::Invalid(
                rejection.problem(reason::UNSUPPORTED_VALUE, what),
            )),
            None => Ok(effects),
        }
    }
}
