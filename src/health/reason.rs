//! Says a verdict's evidence in words.

use std::time::Duration;

use super::elapsed;
use super::memory::{ConsumerMemory, Wait};
use super::report::Context;
use super::verdict::{Damping, Finding, Situation, keeps_rejoining};
use crate::model::{
    Backlog, Clock, ConsumerReport, Expiry, ExpiryBasis, LowPriority, Reading, Role, Trend, Unit,
    Verdict,
};
use crate::text::human::{self, capitalised, counted, duration, roughly, setting, spelled};

/// The consumer, and the partition that speaks for it.
pub struct Case<'a> {
    pub report: &'a ConsumerReport,
    pub backlog: &'a Backlog,
    pub finding: Finding,
    pub wait: Wait,
    pub situation: &'a Situation,
    pub commits_expire: Option<Expiry>,
}

pub fn sentence(clause: &str) -> String {
    format!("{}.", capitalised(clause))
}

/// What the broker shows to have been removed unread, as a clause.
pub fn loss(report: &ConsumerReport, backlog: &Backlog) -> String {
    let unit = report.consumer.words.unit;
    match &backlog.loss {
        Some(loss) => loss.to_string(),
        None => {
            let expired = spelled(&report.expired, |count| human::amount_in_words(*count, unit));
            format!("{expired} expired unread")
        }
    }
}

pub fn explain(
    case: &Case,
    damping: Option<Damping>,
    memory: &ConsumerMemory,
    context: &Context,
) -> String {
    let ago = |at| duration(elapsed(at, context.now));
    let past_loss = case.report.loss.as_ref().filter(|_| case.report.has_past_loss());
    let mut clauses = vec![match (past_loss, damping) {
        (Some(loss), _) => {
            format!("{}, as seen {} ago; now {}", loss.what, ago(loss.seen_at), case.account())
        }
        (_, Some(Damping::JustOver)) => {
            format!("just over its {} budget, which its next commit may undo", case.budget())
        }
        (_, Some(Damping::Easing(eased))) => {
            format!("easing for {}, which may not last: {}", duration(eased), case.account())
        }
        (_, None) => case.account(),
    }];
    if let Some(still) = case.report.hesitation {
        clauses.push(format!("{} has not moved for {}", case.subject(), duration(still)));
    }
    clauses.extend(case.backlog.cause.as_deref().map(str::to_owned));
    if let Some(count @ 1..) = case.backlog.in_flight.get() {
        clauses.push(format!("about {} more in flight", human::grouped(count)));
    }
    clauses.extend(case.report.consumer.caveat.as_deref().map(str::to_owned));
    if case.finding.progress != Verdict::Unknown {
        clauses.extend(case.unmeasured());
    }
    clauses.extend(case.commits_go_first());
    let has_not_committed = memory.commit_interval().or(context.limits.commit_interval).is_none();
    if has_not_committed && case.may_only_commit_seldom() {
        clauses.push("weir has not seen two commits yet, so they may only be rare".to_owned());
    }
    match case.report.low_priority {
        Some(LowPriority::LongStopped) => clauses.push(format!(
            "it seems to have stopped over {} ago",
            setting(context.limits.thresholds.dormant_after)
        )),
        Some(LowPriority::Holding) => {
            clauses.extend(case.report.consumer.holding.as_deref().map(str::to_owned));
        }
        Some(LowPriority::Muted) | None => {}
    }
    if let Some(rewind) = memory.rewind {
        let extent = rewind.extent(case.unit());
        clauses.push(format!("it was rewound{extent} {} ago", ago(rewind.at)));
    }
    if let Some(at) = context.stream.and_then(|(_, stream)| stream.recreated_at) {
        let noun = case.report.consumer.words.stream;
        clauses.push(format!("the {noun} was recreated {} ago", ago(at)));
    }
    let could_change = matches!(
        case.report.verdict,
        Verdict::AtRisk | Verdict::Stopped | Verdict::Behind | Verdict::Ok
    ) && case.finding.progress != Verdict::Stalled
        && case.report.low_priority.is_none()
        && case.report.hesitation.is_none();
    if case.situation.trend.is_none() && could_change && case.backlog.is_waiting() == Some(true) {
        clauses.push("still observing".to_owned());
    }
    sentence(&clauses.join("; "))
}

impl Case<'_> {
    fn account(&self) -> String {
        match (self.finding.verdict, self.finding.expiry) {
            (Verdict::Lost, _) => self.lost(),
            (Verdict::AtRisk, Some(expiry)) => {
                format!("{}: {}", self.threat(expiry), self.progress())
            }
            _ => self.progress(),
        }
    }

    fn progress(&self) -> String {
        match self.finding.progress {
            Verdict::Stalled => self.stalled(),
            Verdict::Stopped => self.stopped(),
            Verdict::Behind if self.finding.over_budget => self.over_budget(),
            Verdict::Behind => {
                format!("the backlog keeps growing, to {}{}", self.size(), self.rates())
            }
            Verdict::CatchingUp => self.over_budget(),
            Verdict::Unknown => self.unknown(),
            _ => self.ok(),
        }
    }

    fn lost(&self) -> String {
        let loss = loss(self.report, self.backlog);
        if self.backlog.loss.is_some() {
            return loss;
        }
        let start = self.backlog.start.as_ref().map(human::position);
        let start =
            start.map_or_else(String::new, |start| format!(", before the start at {start}"));
        format!("{loss}: {} is at {}{start}", self.subject(), self.position())
    }

    fn threat(&self, expiry: Expiry) -> String {
        let within = roughly(expiry.within);
        match expiry.basis {
            ExpiryBasis::Time if expiry.within.is_zero() => {
                "unread data is past its retention time and may be deleted at any moment".to_owned()
            }
            ExpiryBasis::Time => format!("unread data expires no sooner than {within} from now"),
            ExpiryBasis::Size if expiry.within.as_secs() == 0 => {
                "the size limit may take unread data at any moment".to_owned()
            }
            ExpiryBasis::Size | ExpiryBasis::Limit | ExpiryBasis::Disk => {
                format!("the size limit may take unread data in about {within}")
            }
            ExpiryBasis::Idle => {
                format!("it may be deleted for being idle, no sooner than {within} from now")
            }
            ExpiryBasis::Ttl if expiry.within.is_zero() => {
                "unread messages are expiring".to_owned()
            }
            ExpiryBasis::Ttl => format!("unread messages expire within {within}"),
            ExpiryBasis::Full if expiry.within.is_zero() => "it is at its limit".to_owned(),
            ExpiryBasis::Full => format!("it reaches its limit in about {within}"),
            ExpiryBasis::Commits if expiry.within.is_zero() => {
                "its commits may expire at any moment, and its place with them".to_owned()
            }
            ExpiryBasis::Commits => {
                format!("its commits may expire in about {within}, and its place with them")
            }
        }
    }

    /// For a stopped consumer whose commits will expire before its data does.
    fn commits_go_first(&self) -> Option<String> {
        let commits = self.commits_expire.filter(|_| self.finding.verdict == Verdict::Stopped)?;
        self.report
            .expiry
            .is_none_or(|data| commits.within < data.within)
            .then(|| self.threat(commits))
    }

    /// It stands still on every partition that has a backlog, as it would between two commits.
    fn may_only_commit_seldom(&self) -> bool {
        let backlogs = self.report.consumer.partitions.iter().zip(&self.report.standings);
        let mut waiting = backlogs.filter(|(backlog, _)| backlog.is_waiting() == Some(true));
        self.finding.progress == Verdict::Stalled
            && self.backlog.position.value().is_some()
            && !keeps_rejoining(self.wait)
            && self
                .report
                .standings
                .iter()
                .all(|it| it.consume_rate.get().is_none_or(|it| it == 0.0))
            && waiting.all(|(_, standing)| standing.verdict <= Verdict::Stalled)
    }

    fn stalled(&self) -> String {
        let standstill = match self.backlog.position {
            _ if matches!(self.report.consumer.role, Role::Outbox) => {
                "its oldest pending row is not being sent".to_owned()
            }
            Reading::Absent => "its oldest message is not being acknowledged".to_owned(),
            _ => format!("{} is not moving from {}", self.subject(), self.position()),
        };
        let observed = duration(self.wait.duration);
        let mut text = format!("{standstill}{} (observed for {observed})", self.written());
        if keeps_rejoining(self.wait) {
            let member = self.report.consumer.words.member;
            text += &format!(", though {member}s have rejoined {} times", self.wait.rejoins);
        }
        text + &self.others()
    }

    fn stopped(&self) -> String {
        let oldest = match &self.report.age {
            age @ Reading::Known(..) => {
                format!(", the oldest {} old{}", spelled(age, |a| duration(*a)), self.clock())
            }
            _ => String::new(),
        };
        format!("no {}s, with {} unread{oldest}", self.report.consumer.words.member, self.size())
    }

    fn over_budget(&self) -> String {
        let extent = match self.situation.limits.max_messages {
            Some(most) if self.situation.too_many_messages => {
                format!(
                    "the backlog of {} is over its budget of {}",
                    self.size(),
                    human::grouped(most)
                )
            }
            _ if let (Reading::Absent, Some(seconds)) =
                (&self.backlog.age, self.backlog.seconds_to_drain()) =>
            {
                match Duration::try_from_secs_f64(seconds) {
                    Ok(wait) => format!(
                        "its {} take about {} at the present rate, over its {} budget",
                        self.size(),
                        roughly(wait),
                        self.budget()
                    ),
                    Err(_) => {
                        format!("it has {} waiting, with none being acknowledged", self.size())
                    }
                }
            }
            _ => format!(
                "{} is {} behind{}, over its {} budget",
                self.subject(),
                spelled(&self.backlog.age, |age| duration(*age)),
                self.clock(),
                self.budget()
            ),
        };
        match (self.situation.trend, self.report.catch_up) {
            (Some(Trend::Shrinking), Some(left)) => {
                format!("{extent}, but shrinking{}: clear in about {}", self.rates(), roughly(left))
            }
            (Some(Trend::Shrinking), None) => format!("{extent}, but shrinking{}", self.rates()),
            (Some(Trend::Growing), _) => format!("{extent}, and growing{}", self.rates()),
            (Some(Trend::Steady), _) => format!("{extent}, and not shrinking{}", self.rates()),
            (None, _) => extent,
        }
    }

    fn unknown(&self) -> String {
        self.unmeasured().unwrap_or_else(|| {
            let reason = self.backlog.age.reason().map_or("not measured", |reason| reason);
            format!("{} unread, of unknown age: {reason}", self.size())
        })
    }

    fn commit_interval(&self) -> Option<Duration> {
        self.situation.limits.commit_interval.or(self.situation.commit_interval)
    }

    fn ok(&self) -> String {
        let limits = &self.situation.limits;
        let extent = match (self.backlog.is_waiting(), &self.report.age) {
            (Some(false), _) => "caught up".to_owned(),
            (_, age)
                if let Some(interval) =
                    self.commit_interval().filter(|_| age.get() > Some(limits.max_age)) =>
            {
                format!(
                    "within its {} budget at its last commit; it commits about every {}",
                    self.budget(),
                    roughly(interval)
                )
            }
            (_, age @ Reading::Known(..)) => {
                format!(
                    "{} behind, within its {} budget",
                    spelled(age, |a| duration(*a)),
                    self.budget()
                )
            }
            _ => format!("{} unread", self.size()),
        };
        let members = self.report.consumer.words.member;
        match self.situation.has_members {
            Some(false) if self.report.keeps_own_checkpoints => {
                format!("{extent}; it commits without joining, as Flink and Spark do")
            }
            Some(false) => format!("{extent}, with no {members}s"),
            _ => extent,
        }
    }

    /// Names the partitions that share the first one's reason for having no figure.
    fn unmeasured(&self) -> Option<String> {
        let backlogs = &self.report.consumer.partitions;
        let reason = backlogs.iter().find_map(Backlog::error)?;
        let alike = || backlogs.iter().filter(|backlog| backlog.error() == Some(reason));
        let noun = self.report.consumer.words.partition;
        let subject = match alike().count() {
            _ if noun.is_empty() => return Some(reason.to_string()),
            1 => format!("{noun} {}", human::list(alike().map(|b| &b.partition), 3)),
            all if all == backlogs.len() => format!("all {}", counted(all, noun)),
            _ => format!("{noun}s {}", human::list(alike().map(|b| &b.partition), 3)),
        };
        Some(format!("no backlog is known for {subject}: {reason}"))
    }

    /// How the partitions beside a stalled one are doing.
    fn others(&self) -> String {
        let verdicts = || self.report.standings.iter().map(|standing| standing.verdict);
        let total = self.report.standings.len();
        let stuck = verdicts().filter(|verdict| *verdict <= Verdict::Stopped).count();
        let current = verdicts().filter(|verdict| *verdict == Verdict::Ok).count();
        let noun = self.report.consumer.words.partition;
        match (stuck, current) {
            _ if total == 1 => String::new(),
            _ if stuck == total => format!("; all {total} {noun}s are stuck"),
            (1, 1) if total == 2 => "; the other is current".to_owned(),
            (1, _) if current == total - 1 => format!("; the other {current} are current"),
            (1, _) => String::new(),
            _ => format!("; {stuck} of {total} {noun}s are stuck"),
        }
    }

    fn subject(&self) -> String {
        match self.report.consumer.words.partition {
            "" => "it".to_owned(),
            noun => format!("{noun} {}", self.backlog.partition),
        }
    }

    fn position(&self) -> String {
        let position = spelled(&self.backlog.position, human::position);
        format!("{} {position}", self.report.consumer.words.position)
    }

    fn written(&self) -> String {
        match &self.backlog.age {
            age @ Reading::Known(..) => format!(", written {} ago", spelled(age, |a| duration(*a))),
            _ => String::new(),
        }
    }

    fn clock(&self) -> &'static str {
        match self.backlog.clock {
            Clock::Producer => " by the producer's clock",
            Clock::Broker | Clock::Observed => "",
        }
    }

    fn rates(&self) -> String {
        let rate = |rate: &Reading<f64>| spelled(rate, |rate| human::rate(*rate, self.unit()));
        match (&self.report.consume_rate, &self.report.write_rate) {
            (read @ Reading::Known(..), written @ Reading::Known(..)) => {
                format!(" ({} read, {} written)", rate(read), rate(written))
            }
            _ => String::new(),
        }
    }

    fn size(&self) -> String {
        match self.report.size() {
            Reading::Absent => "records".to_owned(),
            size => spelled(size, |size| human::amount_in_words(*size, self.unit())),
        }
    }

    fn budget(&self) -> String {
        setting(self.situation.limits.max_age)
    }

    fn unit(&self) -> Unit {
        self.report.consumer.words.unit
    }
}
