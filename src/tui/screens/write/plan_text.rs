//! Plans and receipts as text that scrolls.

use unicode_width::UnicodeWidthStr;

use super::remedy::with_hint;
use crate::model::{PlanFinding, PlanTable, Receipt, RunStatus};
use crate::ops::GuardedPlan;
use crate::text::escape;
use crate::tui::widgets::document::{Document, HEADING, MUTED, PLAIN, ThemeStyle, WARNING};

const LABEL_WIDTH: usize = 15;
pub const OK: ThemeStyle = |theme| theme.ok;
const CRITICAL: ThemeStyle = |theme| theme.critical;

pub fn status_style(status: RunStatus) -> ThemeStyle {
    match status {
        RunStatus::Applied | RunStatus::Accepted => OK,
        RunStatus::Cancelled | RunStatus::Partial | RunStatus::Unknown => WARNING,
        RunStatus::Failed | RunStatus::Refused => CRITICAL,
    }
}

pub fn labelled(document: &mut Document, style: ThemeStyle, label: &str, text: &str) {
    document.labelled((style, &format!("{:LABEL_WIDTH$}", format!("{label} "))), (PLAIN, text));
}

/// What could stop or surprise the user comes before the tables, which may be long.
/// `blockers` is `None` for a plan that has been applied.
pub fn plan(document: &mut Document, plan: &GuardedPlan, blockers: Option<&[PlanFinding]>) {
    blockers.into_iter().flatten().for_each(|blocker| {
        labelled(document, CRITICAL, "blocked", &with_hint(&blocker.text, blocker.remedy))
    });
    labelled(document, MUTED, "connection", &plan.cluster().describe());
    for finding in plan.cautions() {
        let label = if finding.is_accepted() { "accepted" } else { "warning" };
        let risk = finding.unaccepted_risk().filter(|_| blockers.is_some_and(<[_]>::is_empty));
        let how = risk.map(|it| format!(" To accept that, type {}.", it.code()));
        labelled(
            document,
            WARNING,
            label,
            &(with_hint(&finding.text, finding.remedy) + &how.unwrap_or_default()),
        );
    }
    for (index, (place, change)) in plan.changes().into_iter().enumerate() {
        labelled(
            document,
            MUTED,
            if index == 0 { "changes" } else { "" },
            &format!("{place}  {change}"),
        );
    }
    // The whole sample may be off the screen.
    if let Some(first) = plan.sample.first() {
        let label = format!("{:LABEL_WIDTH$}", "first record");
        document.clipped(vec![(MUTED, label), (PLAIN, format!("{}  {}", first.key, first.value))]);
    }
    plan.facts
        .iter()
        .for_each(|it| labelled(document, MUTED, &it.label, &with_hint(&it.text, it.remedy)));
    labelled(document, MUTED, "to undo", &plan.rollback);
    plan.sample_listing().iter().chain(&plan.tables).for_each(|it| table(document, it));
}

pub fn receipt(document: &mut Document, receipt: &Receipt) {
    let summary = receipt
        .remedies
        .iter()
        .fold(receipt.summary.clone(), |text, it| with_hint(&text, Some(*it)));
    labelled(document, status_style(receipt.status), receipt.status.word(), &summary);
    receipt.notes.iter().for_each(|note| labelled(document, MUTED, "", note));
    for item in receipt.items.iter().filter(|item| !item.status.is_success()) {
        labelled(
            document,
            status_style(item.status),
            item.status.word(),
            &format!("{}: {}", item.subject, item.detail),
        );
    }
}

fn table(document: &mut Document, table: &PlanTable) {
    let titles: Vec<_> = table.titles.iter().map(|title| title.to_uppercase()).collect();
    let width = |cell: &String| escape(cell).width();
    let column = |index: usize| {
        let cells = table.rows.iter().chain([&titles]).filter_map(|row| row.get(index));
        (cells.map(width).max().unwrap_or(0), table.is_figures(index))
    };
    let columns: Vec<_> = (0..titles.len()).map(column).collect();
    let line = |row: &[String]| {
        let cells = row.iter().zip(&columns).map(|(cell, (room, is_figure))| {
            let padding = " ".repeat(room - width(cell));
            if *is_figure { padding + cell } else { format!("{cell}{padding}") }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    // A figure that is cut short would be a lie.
    let add = if columns.last().is_some_and(|(_, is_figure)| *is_figure) {
        Document::line
    } else {
        Document::clipped
    };
    document.blank();
    add(document, vec![(HEADING, line(&titles))]);
    table.rows.iter().for_each(|row| add(document, vec![(PLAIN, line(row))]));
}
