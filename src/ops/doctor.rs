//! Goes through one connection step by step, as far as it gets.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::{Client, Depth, Focus, Inquiry, Watcher};
use crate::broker::Doctor;
use crate::model::{DoctorReport, FailureKind, Proxy, Scope, Step, StepKind};
use crate::text::human::counted;

impl Client {
    /// It only reads.
    pub async fn doctor(self: &Arc<Self>) -> DoctorReport {
        let mut report = DoctorReport::default();
        if let Some(proxy) = self.network.proxy() {
            let (kind, text) = match proxy {
                Proxy::Ssh(bastion) => (StepKind::Ssh, format!("signed in to {bastion}")),
                Proxy::Socks(address) => (StepKind::Socks, format!("{address} answered")),
            };
            let step = Step::of(kind, self.network.check(self.deadline()).await.map(|()| text));
            report.steps.push(step);
            if report.steps.iter().any(Step::has_failed) {
                return report;
            }
        }
        let broker = match self.broker().await {
            Ok(broker) => broker,
            Err(failure) => {
                // Opening a connection fetches its first token.
                let is_usage = failure.kind == FailureKind::Usage;
                let kind = if is_usage { StepKind::Settings } else { StepKind::SignIn };
                report.steps.push(Step::failed(kind, failure));
                return report;
            }
        };
        report.steps.push(Step::ok(StepKind::Settings, "its files and secrets were read"));
        if let Some(doctor) = broker.doctor() {
            if !self.connect_in_steps(doctor, &mut report.steps).await {
                return report;
            }
            report.permissions = doctor.permissions(self.deadline()).await;
        }
        report.steps.extend(self.watch_steps().await);
        report
    }

    /// Whether it got as far as signing in.
    async fn connect_in_steps(&self, doctor: &dyn Doctor, steps: &mut Vec<Step>) -> bool {
        let endpoints = doctor.endpoints();
        let checks = endpoints.iter().map(|it| it.check(&self.network, self.session.timeout));
        let checks = join_all(checks.collect::<Vec<_>>()).await;
        let reachable = checks.iter().position(|steps| !steps.iter().any(Step::has_failed));
        steps.extend(checks.into_iter().flatten());
        let reachable = match reachable {
            Some(index) => &endpoints[index].address,
            // A Unix socket has no steps of its own.
            None if endpoints.is_empty() => "",
            None => return false,
        };
        let signed_in = doctor.sign_in(reachable, self.deadline()).await;
        let has_signed_in =
            signed_in.iter().any(|it| it.kind == StepKind::SignIn && !it.has_failed());
        steps.extend(signed_in);
        has_signed_in
    }

    async fn watch_steps(self: &Arc<Self>) -> Vec<Step> {
        let mut watcher = Watcher::new(self, Scope::default(), Depth::Ages(Inquiry::BRIEF));
        let assessment = match watcher.observe(Duration::ZERO, |_| Focus::default()).await {
            Ok(assessment) => assessment,
            Err(failure) => return vec![Step::failed(StepKind::Watch, failure)],
        };
        let streams = assessment.streams.iter().filter(|it| !it.stream.internal).count();
        let found = format!(
            "found {} and {}",
            counted(streams, "stream"),
            counted(assessment.consumers.len(), "consumer")
        );
        let gaps = assessment.gaps.into_iter().map(|gap| Step::failed(StepKind::Watch, gap));
        let notices = assessment.notices.into_iter().map(|it| Step::warning(StepKind::Watch, it));
        [Step::ok(StepKind::Watch, found)].into_iter().chain(gaps).chain(notices).collect()
    }
}
