//! One stream's partitions or shards, and its key settings.

use std::sync::Arc;

use jiff::Timestamp;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::messages::messages_of;
use super::screen::{Response, Screen, has_list};
use super::streams::{StreamRow, consumers_of, skew_style};
use super::write;
use crate::columns::partition::{self, PartitionRow};
use crate::columns::{ColumnDef, Kind, Notation, SortKey, stream};
use crate::model::{
    Capability, HOT_SKEW, Name, Partition, PartitionId, Parts, Position, Reading, ShardLoad,
    StreamReport, Vocabulary,
};
use crate::ops::{Focus, PartitionRange, ReadRequest};
use crate::text::human::{self, format_reading};
use crate::text::{phrase, shards};
use crate::tui::action::Action;
use crate::tui::job::{JobEvent, JobRequest, Task};
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{AnyList, List, Row};
use crate::tui::widgets::{Canvas, inset, span, take_top};

const SHARE_WIDTH: usize = 12;
const KEY: &str = "key:";

pub struct StreamLayout {
    connection: Name,
    name: Name,
    report: Option<StreamRow>,
    list: List<PartitionRow>,
    /// Shown in place of the live figures, for as long as the shards are the same.
    sample: Option<(Timestamp, StreamRow)>,
    is_sampling: bool,
    /// A filter of the form `key:K`, which finds the shards of a key.
    key_filter: Option<String>,
    job_request: JobRequest,
}

/// A partition's writes as a bar, against the busiest partition's.
fn share(row: &PartitionRow) -> String {
    let share = row.load().skew.zip(row.report.skew).map(|(skew, greatest)| skew / greatest);
    "━".repeat(share.map_or(0, |share| (share * SHARE_WIDTH as f64).ceil() as usize))
}

impl Row for PartitionRow {
    type Key = PartitionId;

    fn key(&self) -> PartitionId {
        self.partition().id.clone()
    }

    fn terms(&self) -> Vec<&str> {
        vec![self.partition().id.as_str(), self.partition().warning.as_deref().unwrap_or_default()]
    }

    fn summary(&self) -> String {
        let (stream, partition) = (&self.report.stream, self.partition());
        let details = stream.words.partition_details.iter().zip(&partition.details);
        let mut parts: Vec<_> =
            details.map(|(title, detail)| format!("{title} {}", phrase::detail(detail))).collect();
        parts.push(format!("start {}", format_reading(&partition.start, Position::to_string)));
        parts.push(format!("end {}", format_reading(&partition.end, Position::to_string)));
        parts.extend(Some(phrase::partition_note(partition)).filter(|note| !note.is_empty()));
        format!("{}/{}: {}", stream.name, partition.id, parts.join(", "))
    }

    fn connection(&self) -> Option<&str> {
        Some(&self.report.connection)
    }
}

fn columns(words: &'static Vocabulary) -> Vec<Column<PartitionRow>> {
    type Col = Column<PartitionRow>;
    // A shard's first and last sequence numbers are long, and count nothing.
    let position = |column: ColumnDef<PartitionRow>,
                    which: fn(&Partition) -> &Reading<Position>| {
        let text = move |r: &PartitionRow| match which(r.partition()) {
            Reading::Known(position, _) if position.count().is_none() => "-".to_owned(),
            _ => column.text(r, Notation::Brief),
        };
        Col::plain(column.title, column.kind, text).sorted(move |r| column.sort_key(r))
    };
    let mut columns = vec![
        Col::of(partition::ID),
        Col::new("keys", Kind::Word, |r, canvas| span(r.hash_bar(SHARE_WIDTH), canvas.theme.chart)),
    ];
    columns.extend(words.partition_details.iter().enumerate().map(|(index, title)| {
        let text = move |r: &PartitionRow| phrase::detail(&r.partition().details[index]);
        let cell = Col::new(title, Kind::Word, move |r, canvas| {
            span(
                text(r),
                r.partition()
                    .warning
                    .as_ref()
                    .map_or_else(Default::default, |_| canvas.theme.warning),
            )
        });
        let cell = cell.sorted(move |r| SortKey::id(&text(r)));
        // A subscription has more settings than fit; the line above the list has them all.
        if words.parts == Parts::Subscriptions && index > 0 {
            cell.spare(index as u8)
        } else {
            cell
        }
    }));
    columns.extend([
        position(partition::START, |it| &it.start).spare(3),
        position(partition::END, |it| &it.end),
        Col::of(partition::RETAINED).spare(6),
        Col::of(partition::WRITTEN),
        Col::of(partition::BYTES).spare(4),
        Col::of(partition::OF_LIMIT).styled(|r, canvas| {
            let is_hot = shards::intake(r.partition()).value().is_some_and(ShardLoad::is_hot);
            if is_hot { canvas.theme.critical } else { Style::new() }
        }),
        Col::of(partition::SKEW).styled(|r, canvas| skew_style(r.load().skew, canvas)).spare(2),
        Col::new("", Kind::Word, |r, canvas| {
            let is_hot = r.load().skew.is_some_and(|skew| skew >= HOT_SKEW);
            span(share(r), if is_hot { canvas.theme.warning } else { canvas.theme.chart })
        })
        .spare(5),
        Col::of(partition::NOTE)
            .styled(|r, canvas| {
                if r.partition().lineage.is_some() {
                    canvas.theme.muted
                } else {
                    canvas.theme.warning
                }
            })
            .spare(1),
    ]);
    columns
}

fn figures(report: &StreamReport) -> Vec<(String, String)> {
    let figure = |column: ColumnDef<StreamReport>| {
        (column.title.to_owned(), column.text(report, Notation::Brief))
    };
    let mut figures = vec![];
    let parts = report.stream.words.parts;
    if parts != Parts::Whole {
        figures.push((format!("{}s", parts.noun()), phrase::partition_count(&report.stream)));
    }
    let retention = match report.stream.retention.reason() {
        Some(reason) => (stream::RETENTION.title.to_owned(), format!("unknown: {reason}")),
        None => figure(stream::RETENTION),
    };
    figures.extend([
        figure(stream::WRITTEN),
        figure(stream::RETAINED),
        retention,
        figure(stream::CONSUMERS),
    ]);
    figures.retain(|(_, value)| value != "-");
    figures
}

impl StreamLayout {
    pub fn new(connection: Name, name: Name) -> Self {
        Self {
            connection,
            name,
            report: None,
            list: List::new(vec![]),
            sample: None,
            is_sampling: false,
            key_filter: None,
            job_request: JobRequest::Keep,
        }
    }

    fn has_shards(&self) -> bool {
        self.report
            .as_ref()
            .is_some_and(|report| report.stream.partitions.iter().any(|p| p.lineage.is_some()))
    }

    /// Where the load figures come from, and which shard a key goes to.
    fn remark(&self, report: &StreamReport, state: &AppState) -> Option<String> {
        let key = self.key_filter.as_ref().and_then(|text| text.strip_prefix(KEY));
        match (key, shards::basis(&report.stream), &self.sample) {
            (Some(_), ..) if let Some(why) = shards::why_keyless(&report.stream) => Some(why),
            (Some(key), ..) => Some(format!(
                "\"{key}\" goes to {}",
                shards::holding(&report.stream, key).last()?.id
            )),
            _ if self.is_sampling => Some("sampling…".to_owned()),
            (_, Some(basis), Some((at, _))) => {
                Some(format!("load by {basis}, taken {} ago", human::duration(state.since(*at))))
            }
            (_, basis, _) => basis.map(|basis| format!("load by {basis}")),
        }
    }
}

impl Screen for StreamLayout {
    has_list!();

    fn title(&self) -> String {
        self.name.to_string()
    }

    fn focus(&self) -> Focus {
        Focus { streams: [(self.connection.clone(), self.name.clone())].into(), ..Focus::default() }
    }

    fn refresh(&mut self, state: &AppState) {
        self.report = state.stream(&self.connection, &self.name).cloned();
        let Some(report) = &mut self.report else { return self.list.set_rows(vec![]) };
        self.sample.take_if(|(_, sample)| sample.loads.len() != report.loads.len());
        if let Some((_, sample)) = &self.sample {
            *report = Arc::new(StreamReport {
                consumers: report.consumers.clone(),
                ..StreamReport::clone(sample)
            });
        }
        self.list.ensure_columns(|| columns(report.stream.words));
        let rows = PartitionRow::all(report);
        let key = self.key_filter.as_ref().and_then(|text| text.strip_prefix(KEY));
        let key = key.filter(|_| shards::why_keyless(&report.stream).is_none());
        let holding = key.map(|key| shards::holding(&report.stream, key));
        let is_wanted = |row: &PartitionRow| {
            holding.as_ref().is_none_or(|all| all.iter().any(|shard| shard.id == row.key()))
        };
        self.list.set_rows(rows.filter(is_wanted).collect());
    }

    fn filter(&self) -> Option<&str> {
        self.key_filter.as_deref().or(Some(self.list.filter()))
    }

    fn filter_help(&self) -> &'static str {
        if self.has_shards() {
            "key:K finds the shard of a key"
        } else {
            "every word must match; !word excludes"
        }
    }

    fn set_filter(&mut self, text: &str, _is_done: bool, state: &AppState) -> Response {
        self.key_filter = (self.has_shards() && text.starts_with(KEY)).then(|| text.to_owned());
        self.list.set_filter(if self.key_filter.is_some() { "" } else { text });
        self.refresh(state);
        Response::Nothing
    }

    fn take_job_request(&mut self) -> JobRequest {
        std::mem::take(&mut self.job_request)
    }

    fn on_job_event(&mut self, event: JobEvent, state: &AppState) -> Response {
        self.is_sampling = false;
        match event {
            JobEvent::Sampled(Ok(report)) => self.sample = Some((state.now, report)),
            JobEvent::Sampled(Err(failure)) => return self.on_failure(failure),
            _ => {}
        }
        self.refresh(state);
        Response::Nothing
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let Some(report) = &self.report else {
            return canvas
                .placeholder(area, "This stream has been deleted, or can no longer be seen.");
        };
        let theme = canvas.theme;
        let mut title = vec![
            span(format!("{} ", report.stream.words.stream), theme.muted),
            span(&self.name, theme.strong),
        ];
        if let Some(at) = report.recreated_at {
            title.push(span(
                format!(" recreated {} ago", human::duration(canvas.state.since(at))),
                theme.warning,
            ));
        }
        canvas.rule(take_top(&mut area, 1), title);
        let settings =
            report.stream.settings.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        for facts in [figures(report), settings.collect()] {
            let used = canvas.facts(inset(Rect { height: area.height / 4, ..area }), &facts);
            take_top(&mut area, used);
        }
        if self.has_shards() && self.key_filter.is_none() {
            let row = inset(take_top(&mut area, 1));
            let strip = shards::strip(&shards::segments(&report.stream), row.width.into());
            canvas.line(row, vec![span(strip, theme.chart)]);
        }
        if let Some(row) =
            self.list.selected().filter(|_| report.stream.words.parts == Parts::Subscriptions)
        {
            canvas.rule(take_top(&mut area, 1), vec![span(row.key().as_str(), theme.strong)]);
            let details =
                report.stream.words.partition_details.iter().zip(&row.partition().details);
            let facts: Vec<_> =
                details.map(|(title, it)| ((*title).to_owned(), phrase::detail(it))).collect();
            canvas.facts(inset(take_top(&mut area, 3)), &facts);
        }
        let remark = self.remark(report, canvas.state).map(|text| span(text, theme.muted));
        canvas.rule(take_top(&mut area, 1), remark.into_iter().collect());
        self.list.draw(canvas, area, &format!("It has no {}s.", report.stream.words.parts.noun()));
    }

    fn words(&self, _state: &AppState) -> Option<&'static Vocabulary> {
        self.report.as_ref().map(|report| report.stream.words)
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let Some(report) = &self.report else { return vec![] };
        let open =
            report.stream.words.can(Capability::Read).then_some((Action::Open, "its messages"));
        let sample = self.has_shards().then_some((Action::Sample, "sample"));
        let others = [
            (Action::Messages, "all messages"),
            (Action::Replay, "replay"),
            (Action::Reshard, "reshard"),
        ];
        open.into_iter()
            .chain(others)
            .chain(sample)
            .chain(report.stream.undo_snapshots.first().map(|_| (Action::Drop, "drop snapshot")))
            .chain([(Action::Owners, "consumers")])
            .collect()
    }

    fn takes_marked_rows(&self, action: Action) -> bool {
        matches!(action, Action::Replay | Action::Reshard)
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        match (action, &self.report) {
            (Action::Open | Action::Messages, Some(_)) => {
                let chosen = self.list.choose().filter(|_| action == Action::Open);
                let partitions =
                    chosen.map(|row| PartitionRange::whole(row.key())).into_iter().collect();
                messages_of(&self.connection, &self.name, partitions, state)
            }
            (Action::Replay, Some(_)) => {
                let marked = self.list.marked().filter(|row| row.report.stream.is_log());
                let partitions = marked.map(|row| PartitionRange::whole(row.key())).collect();
                write::replay::open(
                    &self.connection,
                    ReadRequest { partitions, ..ReadRequest::new(self.name.clone()) },
                    None,
                    state,
                )
            }
            (Action::Reshard, Some(report)) => {
                let marked: Vec<_> = self.list.marked().map(Row::key).collect();
                write::reshard::open(report, self.list.selected().map(Row::key), &marked)
            }
            (Action::Drop, Some(report)) if !report.stream.undo_snapshots.is_empty() => {
                write::snapshot::open(report)
            }
            (Action::Sample, Some(_)) => {
                self.job_request =
                    JobRequest::start(&self.connection, Task::Sample(self.name.clone()));
                self.is_sampling = true;
                Response::Nothing
            }
            (Action::Owners, Some(report)) => consumers_of(report),
            _ => Response::Nothing,
        }
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(state.command(&["layout", "--", &self.name], Some(&self.connection)))
    }
}
