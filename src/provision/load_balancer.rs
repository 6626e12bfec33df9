//! Follows a LoadBalancer Service's address for `keepAddress`. `address` makes the decisions.

use k8s_openapi::jiff::Timestamp;

use super::{
    address::{self, Granted, Request, Tracking},
    detail::Detail,
    pass::{Pass, desired_of},
    report::{Cause, Failure},
};
use crate::{
    api::{Kind, ObjectKey},
    client::Mode,
    model::{Blueprint, Problem, reason},
    render::Rendered,
};

impl Pass<'_> {
    /// Notes the Service's address, and gives up a request that is not granted in time.
    pub(super) async fn track_address(
        &mut self,
        blueprint: &Blueprint,
        rendered: &Rendered,
    ) -> Result<(), Failure> {
        let Some(service) = desired_of(rendered, Kind::Service) else {
            return Ok(());
        };
        if service.object["spec"]["type"] != "LoadBalancer" {
            self.record.address = None;
            return Ok(());
        }
        let Some(live) = self.up_to_date(service) else {
            return Ok(());
        };
        let Detail::Service {
            addresses, request, ..
        } = &live.detail
        else {
            return Ok(());
        };
        let uid = live.uid.to_string();
        match Tracking::of(
            addresses,
            request.as_deref().copied(),
            blueprint.keep_address,
        ) {
            Tracking::Remember(ip) => {
                self.record.address = Some(Box::new(Granted::new(service.key.clone(), uid, ip)));
            }
            Tracking::Await(request) => self.await_grant(&service.key, &uid, request).await?,
            Tracking::Forget => self.record.address = None,
            Tracking::Unchanged => {}
        }
        Ok(())
    }

    async fn await_grant(
        &mut self,
        service: &ObjectKey,
        uid: &str,
        request: Request,
    ) -> Result<(), Failure> {
        let ip = request.ip;
        let now = Timestamp::now().as_second();
        if !request.is_overdue(uid, self.record.address.as_deref_mut(), now) {
            let message = format!(
                "Service {service} asks for its earlier address {ip}, and takes a new one after two minutes"
            );
            self.report
                .problems
                .push(Problem::new(reason::AWAITING_ADDRESS, message));
            self.report.recheck = true;
            return Ok(());
        }
        let patch = address::withdrawal_patch(uid);
        self.client
            .patch(Kind::Service, service, &patch, Mode::Write)
            .await?;
        self.memo.forget(Kind::Service);
        self.record.address = None;
        let message = format!(
            "the provider has not given Service {service} its earlier address {ip} in two minutes, so it takes a new one"
        );
        self.record_event(Kind::Service, Cause::AddressLost, message);
        Ok(())
    }
}
