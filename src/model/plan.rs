//! A write before it happens, and the account of it afterwards. The journal stores both.

use serde::{Deserialize, Serialize};

use super::{Name, PlanFinding, PlanSeverity, Risk, Work};

/// Planning writes nothing. Its texts may come from a broker, so a front end escapes them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// What will be done, as a phrase: `Seek ledger-writer to the end`.
    pub title: String,
    /// The connection that is written to.
    pub site: Site,
    /// The names of what is changed, any of which confirms the plan. The first is the one asked for.
    pub subjects: Vec<Name>,
    pub facts: Vec<(String, String)>,
    /// The most important first.
    pub listings: Vec<Listing>,
    pub findings: Vec<PlanFinding>,
    /// The first records that a copy will send. Payloads stay out of the journal.
    #[serde(skip)]
    pub sample: Vec<SampleRecord>,
    /// The consumers that will notice.
    pub affected: Vec<Name>,
    pub undoable: bool,
    /// The way back, or why there is none.
    pub way_back: String,
    /// The arguments after `weir` that apply this plan.
    pub command: Vec<String>,
    /// The run that this one reverses.
    pub undoes: Option<String>,
    pub work: Work,
}

impl Plan {
    pub fn new(title: String, site: Site, subject: Name, work: Work) -> Self {
        let guards = site.guard_reasons.iter().filter(|_| !site.read_only);
        Self {
            title,
            facts: guards.map(|reason| ("guarded".to_owned(), reason.clone())).collect(),
            site,
            subjects: vec![subject],
            listings: vec![],
            findings: vec![],
            sample: vec![],
            affected: vec![],
            undoable: false,
            way_back: String::new(),
            command: vec![],
            undoes: None,
            work,
        }
    }

    pub fn subject(&self) -> &str {
        self.subjects.first().map_or("", |name| name)
    }

    /// Whether its subject must be typed. What a slot gives up is gone, in production or not.
    pub fn needs_name(&self) -> bool {
        self.site.production || matches!(self.work, Work::Slot(_))
    }

    pub fn is_confirmed_by(&self, typed: &str) -> bool {
        self.subjects.iter().any(|name| **name == *typed)
    }

    pub fn fact(&mut self, label: &str, value: impl Into<String>) {
        self.facts.push((label.to_owned(), value.into()));
    }

    pub fn warn(&mut self, code: &'static str, text: impl Into<String>) {
        self.findings.push(PlanFinding::warning(code, text));
    }

    pub fn block(&mut self, code: &'static str, text: impl Into<String>) {
        self.findings.push(PlanFinding::blocker(code, text));
    }

    /// Blocks the plan until the user accepts `risk`.
    pub fn risk(&mut self, risk: Risk, text: impl Into<String>) {
        self.findings.push(PlanFinding::of_risk(risk, text));
    }

    pub fn accept(&mut self, risk: Risk) {
        for finding in self.findings.iter_mut().filter(|finding| finding.risk() == Some(risk)) {
            finding.severity = PlanSeverity::Accepted;
        }
    }

    pub fn has_accepted(&self, risk: Risk) -> bool {
        self.findings.iter().any(|finding| finding.is_accepted() && finding.risk() == Some(risk))
    }

    /// The warnings, and the risks that have been accepted.
    pub fn cautions(&self) -> impl Iterator<Item = &PlanFinding> {
        self.findings.iter().filter(|finding| !finding.blocks())
    }

    pub fn sample_listing(&self) -> Option<Listing> {
        let has_one_target = self.sample.windows(2).all(|pair| pair[0].into == pair[1].into);
        let row = |it: &SampleRecord| {
            let place = if has_one_target {
                it.place.clone()
            } else {
                format!("{} to {}", it.place, it.into)
            };
            vec![place, it.key.clone(), it.value.clone()]
        };
        (!self.sample.is_empty())
            .then(|| Listing::new(&["sample", "key", "value"], self.sample.iter().map(row)))
    }

    pub fn action(&self) -> &'static str {
        match &self.work {
            _ if self.undoes.is_some() => "undo",
            Work::Seek(_) | Work::TimeSeek(_) => "seek",
            Work::Copy(copy) if copy.is_redrive() => "redrive",
            Work::Copy(_) => "replay",
            Work::Reshard(_) => "reshard",
            Work::Pass(pass) if pass.redrive.is_some() => "redrive",
            Work::Pass(_) => "browse",
            Work::Slot(work) if work.advance_to.is_some() => "advance",
            Work::Slot(_) => "drop",
            Work::Restart(_) => "restart",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SampleRecord {
    /// Its partition and position in the source.
    pub place: String,
    pub into: Name,
    /// The start of the key, for people.
    pub key: String,
    pub value: String,
    /// The whole record, as `weir read` prints it.
    pub json: String,
}

/// A connection, its guards, and enough to find it again. It holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub connection: Name,
    pub url: String,
    pub properties_file: Option<std::path::PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// The id that the cluster gives itself, which is the same by whichever address it is reached.
    pub cluster: Option<Name>,
    pub production: bool,
    pub read_only: bool,
    /// Sentences on the guards that neither its URL nor its own config gives it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guard_reasons: Vec<String>,
}

impl Site {
    /// Empty, or sentences with a space before each.
    pub fn why_guarded(&self) -> String {
        self.guard_reasons.iter().flat_map(|reason| [" ", reason]).collect()
    }

    pub fn describe(&self) -> String {
        let production = if self.production { ", PRODUCTION" } else { "" };
        match self.cluster.as_deref().filter(|id| *id != self.url) {
            Some(id) => format!("{}{production} (cluster {id})", self.connection),
            None => format!("{}{production}", self.connection),
        }
    }

    pub fn is_same_cluster(&self, other: &Self) -> bool {
        match (&self.cluster, &other.cluster) {
            (Some(own), Some(other)) => own == other,
            _ => self.url == other.url && self.profile == other.profile,
        }
    }
}

/// A table for people.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub titles: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Listing {
    pub fn new(titles: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let titles = titles.iter().map(|title| (*title).to_owned()).collect();
        Self { titles, rows: rows.into_iter().collect() }
    }

    /// Whether a column holds numbers, which are aligned to the right.
    pub fn is_figures(&self, column: usize) -> bool {
        let is_figure = |cell: &String| {
            cell.starts_with(|c: char| c.is_ascii_digit()) && !cell.contains([' ', '-'])
        };
        let mut cells = self.rows.iter().filter_map(|row| row.get(column));
        cells.all(|cell| is_figure(cell) || matches!(cell.as_str(), "-" | "none" | "unknown"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub status: Status,
    /// What happened, in sentences.
    pub summary: String,
    pub items: Vec<Item>,
    pub notes: Vec<String>,
}

impl Receipt {
    pub fn new(status: Status, summary: impl Into<String>) -> Self {
        Self { status, summary: summary.into(), items: vec![], notes: vec![] }
    }
}

/// The fate of one position or record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub subject: String,
    pub status: Status,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// Done in full, and confirmed by the broker.
    Applied,
    /// The broker has taken it, and offers no way to read it back.
    Accepted,
    Partial,
    Failed,
    /// A precondition no longer held, and nothing was changed.
    Refused,
    Cancelled,
    /// The write was sent, and what came of it could not be read back.
    Unknown,
}

impl Status {
    /// Of a seek. A copy that is cancelled may have written some records.
    pub fn changed_nothing(self) -> bool {
        matches!(self, Self::Refused | Self::Cancelled | Self::Failed)
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Applied | Self::Accepted)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Accepted => "accepted",
            Self::Partial => "partial",
            Self::Failed => "failed",
            Self::Refused => "refused",
            Self::Cancelled => "cancelled",
            Self::Unknown => "unknown",
        }
    }
}
