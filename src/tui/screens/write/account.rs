//! Plans and receipts as text that scrolls.

use unicode_width::UnicodeWidthStr;

use crate::model::{Listing, Plan, PlanFinding, Receipt, Status};
use crate::text::escape;
use crate::tui::widgets::document::{Document, HEADING, Ink, MUTED, PLAIN, WARNING};

const LABEL_WIDTH: usize = 15;
pub const OK: Ink = |theme| theme.ok;
const CRITICAL: Ink = |theme| theme.critical;

pub fn ink(status: Status) -> Ink {
    match status {
        Status::Applied | Status::Accepted => OK,
        Status::Cancelled | Status::Partial | Status::Unknown => WARNING,
        Status::Failed | Status::Refused => CRITICAL,
    }
}

pub fn labelled(document: &mut Document, ink: Ink, label: &str, text: &str) {
    document.labelled((ink, &format!("{label:LABEL_WIDTH$}")), (PLAIN, text));
}

/// What could stop or surprise the user comes before the tables, which may be long.
/// `blockers` is `None` for a plan that has been applied.
pub fn plan(document: &mut Document, plan: &Plan, blockers: Option<&[PlanFinding]>) {
    blockers
        .into_iter()
        .flatten()
        .for_each(|blocker| labelled(document, CRITICAL, "blocked", &blocker.text));
    labelled(document, MUTED, "connection", &plan.site.describe());
    for finding in plan.cautions() {
        let label = if finding.is_accepted() { "accepted" } else { "warning" };
        let risk = finding.unaccepted_risk().filter(|_| blockers.is_some_and(<[_]>::is_empty));
        let how = risk.map(|it| format!(" To accept that, type {}.", it.code()));
        labelled(document, WARNING, label, &(finding.text.clone() + &how.unwrap_or_default()));
    }
    // The whole sample may be off the screen.
    if let Some(first) = plan.sample.first() {
        let label = format!("{:LABEL_WIDTH$}", "first record");
        document.clipped(vec![(MUTED, label), (PLAIN, format!("{}  {}", first.key, first.value))]);
    }
    plan.facts.iter().for_each(|(label, text)| labelled(document, MUTED, label, text));
    labelled(document, MUTED, "way back", &plan.way_back);
    plan.sample_listing().iter().chain(&plan.listings).for_each(|table| listing(document, table));
}

pub fn receipt(document: &mut Document, receipt: &Receipt) {
    labelled(document, ink(receipt.status), receipt.status.word(), &receipt.summary);
    receipt.notes.iter().for_each(|note| labelled(document, MUTED, "", note));
    for item in receipt.items.iter().filter(|item| !item.status.is_success()) {
        labelled(
            document,
            ink(item.status),
            item.status.word(),
            &format!("{}: {}", item.subject, item.detail),
        );
    }
}

fn listing(document: &mut Document, listing: &Listing) {
    let titles: Vec<_> = listing.titles.iter().map(|title| title.to_uppercase()).collect();
    let width = |cell: &String| escape(cell).width();
    let column = |index: usize| {
        let cells = listing.rows.iter().chain([&titles]).filter_map(|row| row.get(index));
        (cells.map(width).max().unwrap_or(0), listing.is_figures(index))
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
    listing.rows.iter().for_each(|row| add(document, vec![(PLAIN, line(row))]));
}
