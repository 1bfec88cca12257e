//! A subscription as a consumer: its backlog by the metrics, and whether anything reads it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::metrics::{LOOKBACK, Metric, Metrics, SIGNS_OF_USE, USE_STEP};
use super::names::{Kind, Project};
use super::settings::Settings;
use super::{layout, series};
use crate::model::{
    Backlog, BacklogMetrics, Clock, Consumer, Member, Name, PartitionId, Parts, Point, Precision,
    Progress, Reading, Vocabulary,
};
use crate::text::human::{self, counted};

pub static WORDS: Vocabulary =
    Vocabulary { parts: Parts::Whole, partition_details: &[], ..layout::WORDS };

/// A subscription is idle after this long without use. A count takes less to become visible.
const IDLE_AFTER: Duration = Duration::from_secs(6 * 60);

/// What the metrics say of one subscription.
pub struct Gauges<'a> {
    metrics: &'a Metrics,
    id: &'a str,
}

fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

impl<'a> Gauges<'a> {
    pub fn new(metrics: &'a Metrics, id: &'a str) -> Self {
        Self { metrics, id }
    }

    fn samples(&self, metric: Metric) -> Result<Vec<(Timestamp, f64)>, Name> {
        let join = if metric == Metric::Age { f64::max } else { |a, b| a + b };
        let table = self.metrics.table(metric).map_err(|failure| failure.cause)?;
        Ok(table.gauge(self.id, join))
    }

    fn latest(&self, metric: Metric) -> Reading<u64> {
        match self.samples(metric).map(|mut samples| samples.pop()) {
            Ok(Some((_, value))) => Reading::Known(value as u64, Precision::Approximate),
            Ok(None) => Reading::unknown(format!(
                "Cloud Monitoring has no sample from the last {}",
                human::setting(LOOKBACK)
            )),
            Err(reason) => Reading::Unknown(reason),
        }
    }

    /// Which regions held messages and have stopped reporting, as a clause.
    fn silence(&self) -> Option<String> {
        let table = self.metrics.table(Metric::Messages).ok()?;
        let regions = table.silent_regions(self.id, self.metrics.past_regions());
        let held: f64 = regions.iter().map(|(_, held)| held).sum();
        (!regions.is_empty()).then(|| {
            format!(
                "Cloud Monitoring has no recent sample for {}, which last held {}",
                human::list(regions.iter().map(|(region, _)| region), 3),
                counted(held as u64, "message")
            )
        })
    }

    pub fn messages(&self) -> Reading<u64> {
        match (self.latest(Metric::Messages), self.silence()) {
            (Reading::Known(0, _), Some(silence)) => Reading::unknown(silence),
            (Reading::Known(count, _), Some(_)) => Reading::Known(count, Precision::AtLeast),
            (messages, _) => messages,
        }
    }

    pub fn age(&self) -> Reading<Duration> {
        if let Some(silence) = self.silence() {
            return Reading::unknown(silence);
        }
        match self.messages().get() {
            Some(0) => Reading::exact(Duration::ZERO),
            // Zero would mean caught up.
            _ => self.latest(Metric::Age).map(|seconds| Duration::from_secs(*seconds.max(&1))),
        }
    }

    /// The time before which all is known to be acknowledged. It goes by the time of the sample,
    /// which says nothing of what was published after it.
    pub fn acknowledged_before(&self) -> Option<Timestamp> {
        let age = self.age().get()?;
        let metric = if age.is_zero() { Metric::Messages } else { Metric::Age };
        self.samples(metric).ok()?.pop()?.0.checked_sub(age).ok()
    }

    pub fn basis(&self) -> Option<String> {
        let (at, _) = self.samples(Metric::Messages).ok()?.pop()?;
        let age = human::duration(between(at, Timestamp::now()));
        Some(format!("based on Cloud Monitoring's sample from {age} ago"))
    }

    pub fn rate(&self, metric: Metric) -> Reading<f64> {
        match self.metrics.table(metric) {
            Ok(table) => {
                Reading::Known(table.per_second(self.id, self.metrics.at), Precision::Approximate)
            }
            Err(failure) => Reading::unknown(failure.cause),
        }
    }

    /// When it was last used. The outer `None` means that a metric could not be fetched.
    fn last_use(&self) -> Option<Option<Timestamp>> {
        let signs = SIGNS_OF_USE.map(|metric| self.metrics.table(metric).ok());
        let last = signs.iter().flatten().filter_map(|table| table.last_above_zero(self.id)).max();
        (last.is_some() || signs.iter().all(Option::is_some)).then_some(last)
    }

    /// `None` where that cannot be told, as for one that is only minutes old.
    pub fn is_in_use(&self) -> Option<bool> {
        let now = self.metrics.at;
        if self.last_use()?.is_some_and(|at| between(at, now) <= IDLE_AFTER) {
            return Some(true);
        }
        let (first, _) = *self.samples(Metric::Messages).ok()?.first()?;
        (between(first, now) > IDLE_AFTER).then_some(false)
    }
}

/// `past_use` is needed only for a subscription that is idle and can expire.
pub fn consumer(
    project: &Project,
    settings: Settings,
    metrics: &Metrics,
    past_use: Option<&Metrics>,
) -> Consumer {
    let (name, topic) =
        (project.short(&settings.subscription.name), project.topic(&settings.subscription.topic));
    let gauges = Gauges::new(metrics, &name);
    let (destination, in_use) = (settings.destination(), gauges.is_in_use());
    let mut facts = layout::facts(project, settings);
    let idle = settings.lifetime().filter(|_| in_use == Some(false)).zip(past_use);
    let idle = idle.map(|(lifetime, past)| idle_expiry(&Gauges::new(past, &name), lifetime));
    facts.extend(idle.as_ref().map(|(_, text)| ("idle", text.as_str().into())));
    let member =
        |host: &str| Member { id: host.into(), label: "subscriber".into(), host: host.into() };
    let members = match (&destination, in_use) {
        (Some(destination), _) => Reading::exact([member(destination)].into()),
        (None, Some(true)) => Reading::Known([member("pull")].into(), Precision::AtLeast),
        (None, Some(false)) => Reading::exact(Arc::default()),
        (None, None) => Reading::unknown("only the metrics show whether anything pulls"),
    };
    let ages = gauges.samples(Metric::Age).unwrap_or_default();
    let point = |(at, extent): (Timestamp, f64)| {
        let age = ages.iter().find(|(sampled, _)| sampled.as_second() / 60 == at.as_second() / 60);
        Point { at, extent, age: age.map(|(_, age)| Duration::from_secs(*age as u64)), measured: 1 }
    };
    let points: Vec<_> =
        gauges.samples(Metric::Messages).into_iter().flatten().map(point).collect();
    let write_rate =
        topic.as_deref().map_or(Reading::Absent, |topic| write_rate(project, topic, metrics));
    // A region that drops out of the total would pass for a backlog that shrinks.
    let history = (!points.is_empty() && gauges.silence().is_none()).then(|| BacklogMetrics {
        points,
        write_rate: match write_rate {
            Reading::Known(rate, _) if !settings.subscription.filter.is_empty() => {
                Reading::Known(rate, Precision::AtMost)
            }
            write_rate => write_rate,
        },
        consume_rate: gauges.rate(Metric::Acknowledged),
        standstill: series::standstill(&ages),
        retention: settings.retention(),
        deleted_in: idle.and_then(|(within, _)| within),
    });
    let backlog = Backlog {
        messages: gauges.messages(),
        bytes: gauges.latest(Metric::Bytes),
        age: gauges.age(),
        clock: Clock::Broker,
        cause: gauges.basis().map(Name::from),
        progress: history.map_or(Progress::Unmeasured, |it| Progress::Metrics(Arc::new(it))),
        ..Backlog::new(PartitionId::new("all"))
    };
    Consumer {
        members,
        facts: facts.into(),
        partitions: vec![backlog],
        caveat: layout::trouble(project, settings),
        ..Consumer::new(name.clone(), topic, &WORDS)
    }
}

/// A topic's publish rate. One that has no series may be idle, or may be too new to have one.
pub fn write_rate(project: &Project, topic: &str, metrics: &Metrics) -> Reading<f64> {
    match metrics.table(Metric::Published) {
        _ if !project.owns(&project.path_of(Kind::Topic, topic)) => Reading::Absent,
        Ok(table) if !table.has(topic) => Reading::unknown("Cloud Monitoring has no recent sample"),
        _ => Gauges::new(metrics, topic).rate(Metric::Published),
    }
}

/// The soonest that an idle subscription expires. A change of settings delays that unseen.
fn idle_expiry(past: &Gauges, lifetime: Duration) -> (Option<Duration>, String) {
    match past.last_use().flatten() {
        Some(at) => {
            let idle = between(at - USE_STEP, Timestamp::now());
            let left = lifetime.saturating_sub(idle);
            let [idle, soonest] = [idle, left].map(human::roughly);
            (Some(left), format!("for up to {idle}; deleted no sooner than {soonest} from now"))
        }
        None => {
            let days = counted(lifetime.as_secs().div_ceil(86_400), "day");
            (None, format!("since an unknown time; deleted within {days}"))
        }
    }
}
