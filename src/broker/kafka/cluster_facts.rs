//! The calls about the cluster that no backlog needs. They have connections and timeouts of their
//! own, so a slow disk or a lost controller costs only its own figure.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::{OptionFuture, join_all};

use super::acls::Hidden;
use super::admin::{Admin, BrokerId, Error, Metadata, Registration};
use crate::model::{Controller, Failure, FailureKind, LogDirectory, Reading, Reassignment};
use crate::net::Background;

const NEEDS_DESCRIBE: &str = "it needs Describe on the cluster";
/// The share of a poll's time that it waits for a first answer.
const WAIT_SHARE: f64 = 0.15;

/// Which facts a poll wants.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// Those that can make a row or a notice.
    Trouble,
    /// Also the sizes of logs, the controller and the reassignments.
    Everything,
}

#[derive(Default)]
pub struct ClusterFacts {
    pub registration: Registration,
    pub hidden: Reading<Hidden>,
    pub directories: BTreeMap<BrokerId, Reading<Vec<LogDirectory>>>,
    pub controller: Reading<Controller>,
    pub reassignments: Reading<Vec<Reassignment>>,
}

impl ClusterFacts {
    /// A clause on what ACLs may keep out of the lists, unless they are known to be whole.
    pub fn acl_notice(&self) -> Option<String> {
        match self.hidden.reason() {
            Some(why) => Some(format!("whether ACLs hide groups or topics is unknown ({why})")),
            None => self.hidden.value()?.describe(),
        }
    }
}

pub struct ClusterFactsCache {
    admin: Admin,
    registration: Background<(), Registration>,
    hidden: Background<(), Hidden>,
    directories: Background<(BrokerId, bool), Vec<LogDirectory>>,
    controller: Background<(), Option<Controller>>,
    reassignments: Background<(), Vec<Reassignment>>,
}

fn cache<K, V>(call: &str, seconds: u64) -> Background<K, V>
where
    K: std::hash::Hash + Eq + Clone,
    V: Clone + Send + Sync + 'static,
{
    Background::new(call, Duration::from_secs(seconds)).waited_for(WAIT_SHARE)
}

fn failure(error: Error) -> Failure {
    match error {
        _ if error.is_denial() => Failure::new(FailureKind::Denied, NEEDS_DESCRIBE),
        _ if error.is_unsupported() => Failure::other(error.to_string()),
        // Its detail may quote a credential.
        Error::Connection(_) => Failure::new(FailureKind::Unreachable, "the broker did not answer"),
        _ => Failure::new(FailureKind::Unreachable, error.to_string()),
    }
}

fn reading<T>(answer: Result<T, Failure>) -> Reading<T> {
    answer.map_or_else(|failure| Reading::unknown(failure.cause), Reading::exact)
}

impl ClusterFactsCache {
    pub fn new(admin: &Admin) -> Self {
        Self {
            admin: admin.with_own_connections(),
            registration: cache("DescribeCluster", 60),
            hidden: cache("the check of ACLs", 600),
            directories: cache("DescribeLogDirs", 30),
            controller: cache("DescribeQuorum", 15),
            reassignments: cache("ListPartitionReassignments", 15),
        }
    }

    pub async fn get(
        &self,
        metadata: &Metadata,
        extent: Extent,
        deadline: Instant,
    ) -> ClusterFacts {
        let Some(broker) = metadata.any_broker() else { return ClusterFacts::default() };
        let registration = self.registration(broker, deadline).await;
        let hidden = self.hidden(broker, &registration, deadline);
        // Each denial is an entry in somebody's audit log, so one that is certain is not asked for.
        if registration.may_describe == Some(false) {
            let denied =
                metadata.brokers.iter().map(|it| (it.id, Reading::unknown(NEEDS_DESCRIBE)));
            return ClusterFacts {
                hidden: reading(hidden.await),
                directories: denied.collect(),
                controller: Reading::unknown(NEEDS_DESCRIBE),
                reassignments: Reading::unknown(NEEDS_DESCRIBE),
                registration,
            };
        }
        let wants_all = extent == Extent::Everything;
        let directories =
            metadata.brokers.iter().map(|it| self.directories(it.id, wants_all, deadline));
        let controller = metadata.controller.unwrap_or(broker);
        let (hidden, directories, controller, reassignments) = tokio::join!(
            hidden,
            join_all(Vec::from_iter(directories)),
            OptionFuture::from(wants_all.then(|| self.controller(metadata, broker, deadline))),
            OptionFuture::from(wants_all.then(|| self.reassignments(controller, deadline))),
        );
        ClusterFacts {
            hidden: reading(hidden),
            directories: directories.into_iter().collect(),
            controller: controller.unwrap_or_default(),
            reassignments: reassignments.unwrap_or_default(),
            registration,
        }
    }

    /// What ACLs may hide, for a plan, which waits for it as for any call.
    pub async fn hidden_now(
        &self,
        metadata: &Metadata,
        deadline: Instant,
    ) -> Result<Hidden, Failure> {
        let broker = metadata.any_broker().ok_or_else(|| Failure::other("no broker is listed"))?;
        let registration = self.admin.registration(broker, deadline).await.unwrap_or_default();
        let may_describe = registration.may_describe == Some(true);
        Hidden::find(&self.admin, broker, may_describe, deadline).await.map_err(failure)
    }

    async fn registration(&self, broker: BrokerId, deadline: Instant) -> Registration {
        let admin = self.admin.clone();
        let ask = |timeout| async move {
            admin.registration(broker, Instant::now() + timeout).await.map_err(failure)
        };
        self.registration.get((), deadline, ask).await.unwrap_or_default()
    }

    async fn hidden(
        &self,
        broker: BrokerId,
        registration: &Registration,
        deadline: Instant,
    ) -> Result<Hidden, Failure> {
        let (admin, may_describe) = (self.admin.clone(), registration.may_describe == Some(true));
        let ask = |timeout| async move {
            Hidden::find(&admin, broker, may_describe, Instant::now() + timeout)
                .await
                .map_err(failure)
        };
        self.hidden.get((), deadline, ask).await
    }

    async fn directories(
        &self,
        broker: BrokerId,
        with_sizes: bool,
        deadline: Instant,
    ) -> (BrokerId, Reading<Vec<LogDirectory>>) {
        let admin = self.admin.clone();
        let ask = |timeout| async move {
            admin
                .log_directories(broker, with_sizes, Instant::now() + timeout)
                .await
                .map_err(failure)
        };
        (broker, reading(self.directories.get((broker, with_sizes), deadline, ask).await))
    }

    async fn controller(
        &self,
        metadata: &Metadata,
        broker: BrokerId,
        deadline: Instant,
    ) -> Reading<Controller> {
        let admin = self.admin.clone();
        let ask = |timeout| async move {
            match admin.quorum(broker, Instant::now() + timeout).await {
                Ok(quorum) => Ok(Some(Controller::Quorum(quorum))),
                Err(error) if error.is_unsupported() => Ok(None),
                Err(error) => Err(failure(error)),
            }
        };
        let found = self.controller.get((), deadline, ask).await.and_then(|quorum| {
            let elected = quorum.or(metadata.controller.map(Controller::Broker));
            elected.ok_or_else(|| Failure::other("none is elected"))
        });
        reading(found)
    }

    async fn reassignments(
        &self,
        controller: BrokerId,
        deadline: Instant,
    ) -> Reading<Vec<Reassignment>> {
        let admin = self.admin.clone();
        let ask = |timeout| async move {
            admin.reassignments(controller, Instant::now() + timeout).await.map_err(failure)
        };
        reading(self.reassignments.get((), deadline, ask).await)
    }
}
