//! Apache Kafka, through librdkafka.

mod ages;
mod backlog;
mod diagnose;
mod ends;
mod ffi;
mod glance;
mod groups;
mod layout;
mod probe;
mod publish;
mod reach;
mod read;
mod read_partition;
mod reshard;
mod round;
mod seek;
mod settings;
mod survey;
mod topic_details;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;

use self::ffi::{Handle, Role, Traffic};
use self::settings::Settings;
#[cfg(any(test, feature = "fuzzing"))]
pub use self::settings::parse_properties;
use super::{Broker, Glance, Lag, Publish, Read, Reshard, Seek};
use crate::config::{Connection, Watch};
use crate::model::{BacklogIndex, Failure, Name, Scope, Shape, Survey, Unit, Vocabulary};

static WORDS: Vocabulary = Vocabulary {
    stream: "topic",
    partition: "partition",
    position: "offset",
    consumer: "group",
    member: "member",
    unit: Unit::Messages,
    shape: Shape::Log,
    partition_details: &["leader", "replicas", "in sync"],
};

pub struct Kafka {
    settings: Arc<Settings>,
    admin: Arc<Handle>,
    members: groups::MemberCache,
    topic_details: topic_details::Cache,
    /// See [`Scope::consumed_only`].
    ever_consumed: Mutex<HashSet<Name>>,
    prober: probe::Prober,
    /// Of watching: the surveys and their probes.
    traffic: Arc<Traffic>,
    bearings: Mutex<glance::Bearings>,
}

impl Kafka {
    /// Reads the settings and starts connecting, without waiting for a broker.
    pub async fn open(connection: &Connection, watch: &Watch) -> Result<Self, Failure> {
        let settings = Arc::new(Settings::resolve(connection).await?);
        // Every broker will be asked for its groups, so connect to all of them at once.
        let tuning = [("enable.sparse.connections", "false")];
        let traffic = Arc::<Traffic>::default();
        let admin = open_handle(Role::Watcher, &settings, &tuning, traffic.clone())?;
        Ok(Self {
            prober: probe::Prober::new(
                settings.clone(),
                traffic.clone(),
                watch.age_bytes_per_second,
            ),
            traffic,
            bearings: Default::default(),
            settings,
            admin,
            members: Default::default(),
            topic_details: Default::default(),
            ever_consumed: Default::default(),
        })
    }
}

/// A connection whose request has taken this long is replaced, since a firewall may have forgotten
/// it. librdkafka would wait a minute.
fn socket_timeout(timeout: Duration) -> String {
    timeout.as_millis().clamp(2000, 300_000).to_string()
}

fn open_handle(
    role: Role,
    settings: &Settings,
    tuning: &[(&str, &str)],
    traffic: Arc<Traffic>,
) -> Result<Arc<Handle>, Failure> {
    Handle::open(role, settings.iter(), tuning, traffic).map(Arc::new).map_err(|error| {
        let cause = settings.redact(&format!("the Kafka client could not start: {error}"));
        Failure::usage(cause).then("Check the connection's properties and the files they name.")
    })
}

#[async_trait]
impl Broker for Kafka {
    async fn catalog(&self, scope: &Scope, deadline: Instant) -> Result<Survey, Failure> {
        self.survey_topics(scope, deadline).await
    }

    async fn identity(&self, deadline: Instant) -> Result<Option<Name>, Failure> {
        // The id comes with any metadata, so this asks only if there has been none.
        if self.admin.cluster_id().is_none() {
            self.metadata(deadline).await?;
        }
        Ok(self.admin.cluster_id())
    }

    fn lag(&self) -> Result<&dyn Lag, Failure> {
        Ok(self)
    }

    fn read(&self) -> Result<&dyn Read, Failure> {
        Ok(self)
    }

    fn seek(&self) -> Result<&dyn Seek, Failure> {
        Ok(self)
    }

    fn publish(&self) -> Result<&dyn Publish, Failure> {
        Ok(self)
    }

    fn reshard(&self) -> Result<&dyn Reshard, Failure> {
        Ok(self)
    }
}

#[async_trait]
impl Lag for Kafka {
    async fn survey(&self, scope: &Scope, deadline: Instant) -> Result<Survey, Failure> {
        self.survey_groups(scope, deadline).await
    }

    async fn measure_ages(&self, survey: &mut Survey, wanted: &[BacklogIndex], deadline: Instant) {
        self.fill_ages(survey, wanted, deadline).await;
    }

    fn glance(&self) -> Option<&dyn Glance> {
        Some(self)
    }
}
