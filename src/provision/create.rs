//! Creates an object: a new one, one that was deleted, or the second half of a recreate.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::{
    address,
    adoption::Created,
    allocations::{Allocations, is_already_allocated},
    carried,
    pass::Pass,
    plan::Plan,
    record::Predecessor,
    report::{Cause, Failure},
};
use crate::{api::Kind, client::Error, model::Blueprint, render::Desired};

/// How long a deleted Service may take to release its address and ports. It is usually under 50 ms.
const RELEASE_TIME: Duration = Duration::from_secs(3);

/// Each pause before another try is the time waited so far, divided by this.
const BACKOFF_DIVISOR: u32 = 8;

// What the Event about a new Service adds.
const ASKS_FOR_ADDRESS: &str = "; it asks for the address that it had";
const ADDRESS_MAY_CHANGE: &str = "; its load balancer's address may change";
const ALLOCATION_TAKEN: &str =
    "; an address or port that it should have is taken, and its load balancer's address may change";
const REQUEST_REFUSED: &str = "; it may not ask for the address that it had, so that may change";

impl Pass<'_> {
    pub(super) async fn create(
        &mut self,
        blueprint: &Blueprint,
        desired: &Desired,
        plan: &Plan,
    ) -> Result<Value, Failure> {
        let Desired { kind, key, .. } = desired;
        let listed_orphans = self.listed_orphans.take();
        if !self.is_gateway_confirmed {
            self.confirm_gateway(blueprint).await?;
            self.is_gateway_confirmed = true;
        }
        let predecessor = self.record.predecessor(*kind, key);
        let mut object = plan.object.clone();
        let foreign_values = match &predecessor {
            Predecessor::Replaced(replacing) => replacing.carried.clone(),
            Predecessor::None | Predecessor::Deleted => Vec::new(),
        };
        carried::carry(&mut object, foreign_values);
        let Created { stored, note } = match kind {
            Kind::Deployment | Kind::DaemonSet => {
                self.create_workload(blueprint, *kind, object, listed_orphans)
                    .await?
            }
            Kind::Service => self.create_service(blueprint, object, &predecessor).await?,
            _ => Created {
                stored: self.create_only(*kind, object).await?,
                note: "",
            },
        };
        self.record.note_created(desired, plan, &stored);
        match predecessor {
            Predecessor::Replaced(replacing) => {
                let message = format!(
                    "recreated {kind} {key} to change {}{note}",
                    replacing.changes
                );
                self.record_event(*kind, Cause::Immutable, message);
            }
            Predecessor::Deleted => {
                let message = format!("{kind} {key} was deleted; created it again{note}");
                self.record_event(*kind, Cause::Deleted, message);
            }
            Predecessor::None => tracing::info!(proxy = %self.record.proxy, "created {kind} {key}"),
        }
        Ok(stored)
    }

    /// Creates a Service with as much of its predecessor's addresses and ports as can be had.
    async fn create_service(
        &self,
        blueprint: &Blueprint,
        mut service: Value,
        predecessor: &Predecessor,
    ) -> Result<Created, Failure> {
        if let Some(granted) = &self.record.address
            && blueprint.keep_address
        {
            granted.ask_again(&mut service);
        }
        let mut note = if service["spec"]["type"] != "LoadBalancer" {
            ""
        } else if address::is_asking(&service) {
            ASKS_FOR_ADDRESS
        } else {
            ADDRESS_MAY_CHANGE
        };
        let Some(allocations) = &self.record.allocations else {
            let stored = self.create_only(Kind::Service, service).await?;
            return Ok(Created { stored, note });
        };
        allocations.carry_into(&mut service);
        let started = Instant::now();
        loop {
            let error = match self.create_only(Kind::Service, service.clone()).await {
                Ok(stored) => return Ok(Created { stored, note }),
                Err(error) => error,
            };
            match remedy(
                &service,
                &error,
                allocations,
                predecessor,
                started.elapsed(),
            ) {
                Some(Remedy::AwaitRelease) => {
                    tokio::time::sleep(started.elapsed() / BACKOFF_DIVISOR).await;
                }
                Some(Remedy::Unpin(refused)) => {
                    Allocations::unpin(&mut service, |value| *value == refused);
                    note = ALLOCATION_TAKEN;
                }
                Some(Remedy::Revert(refused)) => {
                    Allocations::unpin(&mut service, |value| *value == refused);
                    allocations.carry_into(&mut service);
                    note = ALLOCATION_TAKEN;
                }
                Some(Remedy::WithdrawAddressRequest) => {
                    if !address::withdraw(&mut service) {
                        return Err(error.into());
                    }
                    note = REQUEST_REFUSED;
                }
                None => return Err(error.into()),
            }
        }
    }
}

/// What to try next for a Service that the server would not create.
#[derive(Debug, PartialEq)]
enum Remedy {
    /// Its predecessor may still hold the address or port.
    AwaitRelease,
    /// Its predecessor's address or port cannot be had, so the server is to allocate another.
    Unpin(Value),
    /// Its predecessor was deleted for a value that cannot be had after all. The old value is
    /// better than no Service.
    Revert(Value),
    /// Admission may be refusing the request for the old load balancer address, if there is one.
    WithdrawAddressRequest,
}

fn remedy(
    service: &Value,
    error: &Error,
    allocations: &Allocations,
    predecessor: &Predecessor,
    waited: Duration,
) -> Option<Remedy> {
    let refused = Allocations::refused(service, error);
    let is_carried = allocations.includes(&refused);
    if is_carried && is_already_allocated(error) && waited < RELEASE_TIME {
        Some(Remedy::AwaitRelease)
    } else if is_carried {
        Some(Remedy::Unpin(refused))
    } else if !refused.is_null() && matches!(predecessor, Predecessor::Replaced(_)) {
        Some(Remedy::Revert(refused))
    } else if error.is_refusal() {
        Some(Remedy::WithdrawAddressRequest)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::provision::{allocations::invalid_field, record::Replacing};

    fn with_node_port(port: u16) -> Value {
        json!({ "spec": { "ports": [{ "port": 80, "nodePort": port }] } })
    }

    fn remedy_for_taken(port: u16, predecessor: &Predecessor, waited: Duration) -> Option<Remedy> {
        let error = invalid_field(
            "spec.ports[0].nodePort",
            "provided port is already allocated",
        );
        let allocations = Allocations::of(&with_node_port(30080));
        remedy(
            &with_node_port(port),
            &error,
            &allocations,
            predecessor,
            waited,
        )
    }

    #[test]
    fn the_old_port_is_awaited_and_then_given_up() {
        let after = |waited| remedy_for_taken(30080, &Predecessor::Deleted, waited);
        assert_eq!(after(Duration::ZERO), Some(Remedy::AwaitRelease));
        assert_eq!(after(RELEASE_TIME), Some(Remedy::Unpin(json!(30080))));
    }

    #[test]
    fn a_port_that_the_user_chose_is_given_up_only_if_we_deleted_the_service_for_it() {
        let replaced = Predecessor::Replaced(Replacing {
            changes: String::new(),
            carried: Vec::new(),
        });
        assert_eq!(
            remedy_for_taken(30081, &replaced, Duration::ZERO),
            Some(Remedy::Revert(json!(30081)))
        );
        assert_eq!(
            remedy_for_taken(30081, &Predecessor::Deleted, Duration::ZERO),
            Some(Remedy::WithdrawAddressRequest)
        );
    }
}
