//! Says a verdict's evidence in words.

use std::time::Duration;

use super::clock::elapsed;
use super::context::Context;
use super::memory::{ConsumerMemory, Wait};
use super::verdict::{ConsumerFacts, Damping, Judgement, keeps_rejoining};
use crate::model::{
    Backlog, Clock, ConsumerReport, Expiry, ExpiryBasis, LowPriority, Parts, Reading, RowKind,
    Trend, Unit, Verdict,
};
use crate::text::human::{self, capitalised, counted, duration, format_reading, roughly, setting};
use crate::text::phrase;

/// A consumer and its worst partition, whose verdict is to be explained.
pub struct Explainer<'a> {
    pub report: &'a ConsumerReport,
    pub backlog: &'a Backlog,
    pub judgement: Judgement,
    pub wait: Wait,
    pub facts: &'a ConsumerFacts,
    pub commits_expire: Option<Expiry>,
}

pub fn sentence(clause: &str) -> String {
    format!("{}.", capitalised(clause))
}

/// What the broker shows to have been removed unread, as a clause.
pub fn loss(report: &ConsumerReport, backlog: &Backlog) -> String {
    match &backlog.loss {
        Some(loss) => loss.to_string(),
        None => phrase::expired_unread(&report.expired, report.consumer.words.unit),
    }
}

impl Explainer<'_> {
    pub fn explain(
        &self,
        damping: Option<Damping>,
        memory: &ConsumerMemory,
        context: &Context,
    ) -> String {
        let Self { report, backlog, judgement, facts, .. } = self;
        let ago = |at| duration(elapsed(at, context.now));
        let past_loss = report.loss.as_ref().filter(|_| report.has_past_loss());
        let mut clauses = vec![match (past_loss, damping) {
            (Some(loss), _) => {
                format!(
                    "{}, as seen {} ago; now {}",
                    loss.what,
                    ago(loss.seen_at),
                    self.main_clause()
                )
            }
            (_, Some(Damping::JustOver)) => {
                format!("just over its {} budget, which its next commit may fix", self.budget())
            }
            (_, Some(Damping::Easing(eased))) => {
                format!(
                    "improving for {}, which may not last: {}",
                    duration(eased),
                    self.main_clause()
                )
            }
            (_, None) => self.main_clause(),
        }];
        if let Some(still) = report.idle_for {
            clauses.push(format!("{} has not moved for {}", self.subject(), duration(still)));
        }
        clauses.extend(backlog.cause.as_deref().map(str::to_owned));
        if let Some(count @ 1..) = backlog.in_flight.get() {
            clauses.push(format!("about {} more in flight", human::grouped(count)));
        }
        clauses.extend(report.consumer.caveat.as_deref().map(str::to_owned));
        if judgement.progress != Verdict::Unknown {
            clauses.extend(self.unmeasured());
        }
        clauses.extend(self.commits_go_first());
        if facts.expected_commit_interval().is_none() && self.may_only_commit_seldom() {
            clauses
                .push("weir has not seen two commits yet, so it may just commit rarely".to_owned());
        }
        match report.low_priority {
            Some(LowPriority::LongStopped) => clauses.push(format!(
                "it seems to have stopped over {} ago",
                setting(context.limits.thresholds.dormant_after)
            )),
            Some(LowPriority::Holding) => {
                clauses.extend(report.consumer.holding.as_deref().map(str::to_owned));
            }
            Some(LowPriority::Muted) | None => {}
        }
        if let Some(rewind) = memory.rewind {
            let distance = rewind.describe_distance(self.unit());
            clauses.push(format!("it was rewound{distance} {} ago", ago(rewind.at)));
        }
        if let Some(at) = context.stream.and_then(|(_, stream)| stream.recreated_at) {
            let noun = report.consumer.words.stream;
            clauses.push(format!("the {noun} was recreated {} ago", ago(at)));
        }
        let could_change = matches!(
            report.verdict,
            Verdict::AtRisk | Verdict::Stopped | Verdict::Behind | Verdict::Ok
        ) && judgement.progress != Verdict::Stalled
            && report.low_priority.is_none()
            && report.idle_for.is_none();
        if facts.trend.is_none() && could_change && backlog.is_waiting() == Some(true) {
            clauses.push("still observing".to_owned());
        }
        sentence(&clauses.join("; "))
    }

    fn main_clause(&self) -> String {
        match (self.judgement.verdict, self.judgement.expiry) {
            (Verdict::Lost, _) => self.lost(),
            (Verdict::AtRisk, Some(expiry)) => {
                format!("{}: {}", self.threat(expiry), self.progress())
            }
            _ => self.progress(),
        }
    }

    fn progress(&self) -> String {
        match self.judgement.progress {
            Verdict::Stalled => self.stalled(),
            Verdict::Stopped => self.stopped(),
            Verdict::Behind if self.judgement.over_budget => self.over_budget(),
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
        let start = self.backlog.start().map(human::position);
        let start = start.map(|it| format!(", before the start at {it}")).unwrap_or_default();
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
                "the size limit may remove unread data at any moment".to_owned()
            }
            ExpiryBasis::Size | ExpiryBasis::Limit | ExpiryBasis::Disk => {
                format!("the size limit may remove unread data in about {within}")
            }
            ExpiryBasis::Idle => {
                format!("it may be deleted for being idle, no sooner than {within} from now")
            }
            ExpiryBasis::Ttl if expiry.within.is_zero() => {
                "unread messages are expiring".to_owned()
            }
            ExpiryBasis::Ttl => format!("unread messages expire within {within}"),
            ExpiryBasis::Attempts => format!("a task is given up in about {within}"),
            ExpiryBasis::Full if expiry.within.is_zero() => "it is at its limit".to_owned(),
            ExpiryBasis::Full => format!("it reaches its limit in about {within}"),
            ExpiryBasis::Commits if expiry.within.is_zero() => {
                "its commits may expire at any moment, which loses its position".to_owned()
            }
            ExpiryBasis::Commits => {
                format!("its commits may expire in about {within}, which loses its position")
            }
        }
    }

    /// The warning for a stopped consumer whose commits will expire before its data does.
    fn commits_go_first(&self) -> Option<String> {
        let commits = self.commits_expire.filter(|_| self.judgement.verdict == Verdict::Stopped)?;
        let is_first = self.report.expiry.is_none_or(|data| commits.within < data.within);
        is_first.then(|| self.threat(commits))
    }

    /// Whether it stands still on every partition with a backlog, as it would between two commits.
    fn may_only_commit_seldom(&self) -> bool {
        let statuses = &self.report.statuses;
        let backlogs = self.report.consumer.partitions.iter().zip(statuses);
        let mut waiting = backlogs.filter(|(backlog, _)| backlog.is_waiting() == Some(true));
        self.judgement.progress == Verdict::Stalled
            && self.backlog.position().value().is_some()
            && !keeps_rejoining(self.wait)
            && statuses.iter().all(|it| it.consume_rate.get().is_none_or(|rate| rate == 0.0))
            && waiting.all(|(_, status)| status.verdict <= Verdict::Stalled)
    }

    fn stalled(&self) -> String {
        let standstill = match self.backlog.position() {
            _ if matches!(self.report.consumer.role, RowKind::Outbox) => {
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
                format!(", the oldest {} old{}", format_age(age), self.clock())
            }
            _ => String::new(),
        };
        format!("no {}s, with {} unread{oldest}", self.report.consumer.words.member, self.size())
    }

    fn over_budget(&self) -> String {
        let (size, budget) = (self.size(), self.budget());
        let summary = match self.facts.limits.max_messages {
            Some(limit) if self.facts.too_many_messages => {
                format!("the backlog of {size} is over its budget of {}", human::grouped(limit))
            }
            _ if self.backlog.age == Reading::Absent
                && let Some(seconds) = self.backlog.seconds_to_drain() =>
            {
                match Duration::try_from_secs_f64(seconds).map(roughly) {
                    Ok(wait) => format!(
                        "its {size} take about {wait} at the present rate, over its {budget} budget"
                    ),
                    Err(_) => format!("it has {size} waiting, with none being acknowledged"),
                }
            }
            _ => {
                let (subject, age) = (self.subject(), format_age(&self.backlog.age));
                format!("{subject} is {age} behind{}, over its {budget} budget", self.clock())
            }
        };
        let rates = self.rates();
        match (self.facts.trend, self.report.catch_up.map(roughly)) {
            (Some(Trend::Shrinking), _) if self.judgement.is_passed_over => {
                format!("{summary}, and is not seen to be read")
            }
            (Some(Trend::Shrinking), Some(left)) => {
                format!("{summary}, but shrinking{rates}: clear in about {left}")
            }
            (Some(Trend::Shrinking), None) => format!("{summary}, but shrinking{rates}"),
            (Some(Trend::Growing), _) => format!("{summary}, and growing{rates}"),
            (Some(Trend::Steady), _) => format!("{summary}, and not shrinking{rates}"),
            (None, _) => summary,
        }
    }

    fn unknown(&self) -> String {
        self.unmeasured().unwrap_or_else(|| {
            let reason = self.backlog.age.reason().map_or("not measured", |reason| reason);
            format!("{} unread, of unknown age: {reason}", self.size())
        })
    }

    fn ok(&self) -> String {
        let (age, budget) = (&self.report.age, self.budget());
        let is_old = age.get() > Some(self.facts.limits.max_age);
        let summary = if self.backlog.is_waiting() == Some(false) {
            "caught up".to_owned()
        } else if is_old && let Some(interval) = self.facts.expected_commit_interval().map(roughly)
        {
            format!(
                "within its {budget} budget at its last commit; it commits about every {interval}"
            )
        } else if age.value().is_some() {
            format!("{} behind, within its {budget} budget", format_age(age))
        } else {
            format!("{} unread", self.size())
        };
        let members = self.report.consumer.words.member;
        match self.facts.has_members {
            Some(false) if self.report.keeps_own_checkpoints => {
                format!("{summary}; it commits without joining, as Flink and Spark do")
            }
            Some(false) => format!("{summary}, with no {members}s"),
            _ => summary,
        }
    }

    /// Names the partitions that share the first one's reason for having no figure.
    fn unmeasured(&self) -> Option<String> {
        let backlogs = &self.report.consumer.partitions;
        let reason = backlogs.iter().find_map(Backlog::error)?;
        let alike = || backlogs.iter().filter(|backlog| backlog.error() == Some(reason));
        let noun = self.report.consumer.words.parts.noun();
        let subject = match alike().count() {
            _ if self.report.consumer.words.parts == Parts::Whole => {
                return Some(reason.to_string());
            }
            1 => format!("{noun} {}", human::list(alike().map(|b| &b.partition), 3)),
            all if all == backlogs.len() => format!("all {}", counted(all, noun)),
            _ => format!("{noun}s {}", human::list(alike().map(|b| &b.partition), 3)),
        };
        Some(format!("no backlog is known for {subject}: {reason}"))
    }

    /// How the partitions beside a stalled one are doing.
    fn others(&self) -> String {
        let verdicts = || self.report.statuses.iter().map(|status| status.verdict);
        let total = self.report.statuses.len();
        let stuck = verdicts().filter(|verdict| *verdict <= Verdict::Stopped).count();
        let current = verdicts().filter(|verdict| *verdict == Verdict::Ok).count();
        let noun = self.report.consumer.words.parts.noun();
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
        match self.report.consumer.words.parts {
            Parts::Whole => "it".to_owned(),
            parts => format!("{} {}", parts.noun(), self.backlog.partition),
        }
    }

    fn position(&self) -> String {
        let position = format_reading(self.backlog.position(), human::position);
        format!("{} {position}", self.report.consumer.words.position)
    }

    fn written(&self) -> String {
        match &self.backlog.age {
            age @ Reading::Known(..) => format!(", written {} ago", format_age(age)),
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
        let rate =
            |rate: &Reading<f64>| format_reading(rate, |rate| human::rate(*rate, self.unit()));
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
            size => format_reading(size, |size| human::amount_in_words(*size, self.unit())),
        }
    }

    fn budget(&self) -> String {
        setting(self.facts.limits.max_age)
    }

    fn unit(&self) -> Unit {
        self.report.consumer.words.unit
    }
}

fn format_age(age: &Reading<Duration>) -> String {
    format_reading(age, |age| duration(*age))
}
