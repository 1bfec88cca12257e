//! Plans and receipts as text.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::args;

use crate::cli::output::write::with_override;
use crate::cli::table::Align::{Left, Right};
use crate::cli::table::{self, Table};
use crate::model::{PlanFinding, PlanTable, Receipt, ReceiptItem};
use crate::ops::GuardedPlan;
use crate::text::cut::cut_end;
use crate::text::{escape, shell};

const LABEL_WIDTH: usize = 16;
const WIDEST: usize = 110;
/// After more lines of tables than this, the title may have scrolled away, and is repeated.
const TITLE_IN_SIGHT: usize = 12;

/// Wrapped only on a terminal, so that a script finds each on one line.
pub fn labelled(out: &mut dyn Write, label: &str, style: Style, text: &str) -> io::Result<()> {
    let width = table::terminal_width().map_or(usize::MAX, |width| width.min(WIDEST));
    for (index, line) in table::wrap(&escape(text), width - LABEL_WIDTH).iter().enumerate() {
        writeln!(
            out,
            "{style}{:LABEL_WIDTH$}{style:#}{line}",
            if index == 0 { label } else { "" }
        )?;
    }
    Ok(())
}

/// The tables come before the findings, since it is the end of a long plan that stays on the screen.
pub fn plan(out: &mut dyn Write, plan: &GuardedPlan, blockers: &[PlanFinding]) -> io::Result<()> {
    let (bold, dim) = (Style::new().bold(), Style::new().dimmed());
    let sample =
        plan.sample_listing().map(|it| cut_to(it, table::terminal_width().unwrap_or(usize::MAX)));
    let title = |out: &mut dyn Write| writeln!(out, "{bold}{}{bold:#}", escape(&plan.title));
    title(out)?;
    let mut lines = 0;
    for table in plan.tables.iter().rev().chain(&sample) {
        writeln!(out)?;
        listing(out, table)?;
        lines += table.rows.len() + 2;
    }
    if lines > 0 {
        writeln!(out)?;
    }
    if lines > TITLE_IN_SIGHT {
        title(out)?;
    }
    labelled(out, "connection", dim, &plan.cluster().describe())?;
    plan.facts.iter().try_for_each(|fact| {
        labelled(out, &fact.label, dim, &args::with_advice(&fact.text, fact.remedy))
    })?;
    for (index, (place, change)) in plan.changes().into_iter().enumerate() {
        labelled(out, if index == 0 { "changes" } else { "" }, dim, &format!("{place}  {change}"))?;
    }
    labelled(out, "to undo", dim, &plan.rollback)?;
    let (yellow, red) = (AnsiColor::Yellow.on_default(), AnsiColor::Red.on_default().bold());
    for finding in plan.cautions() {
        let label = if finding.is_accepted() { "accepted" } else { "warning" };
        labelled(out, label, yellow, &with_override(finding))?;
    }
    blockers.iter().try_for_each(|blocker| labelled(out, "blocked", red, &with_override(blocker)))
}

/// Shortens the last column, so that no row is wider than `room`.
fn cut_to(mut listing: PlanTable, room: usize) -> PlanTable {
    let width = |column: usize| {
        let cells =
            listing.rows.iter().chain([&listing.titles]).map(|row| escape(&row[column]).width());
        cells.max().unwrap_or(0) + 2
    };
    let left = room.saturating_sub((0..listing.titles.len() - 1).map(width).sum());
    for cell in listing.rows.iter_mut().filter_map(|row| row.last_mut()) {
        *cell = cut_end(&escape(cell), left);
    }
    listing
}

fn listing(out: &mut dyn Write, listing: &PlanTable) -> io::Result<()> {
    let column = |table: Table<'static, Vec<String>>, (index, title): (usize, &String)| {
        let align = if listing.is_figures(index) { Right } else { Left };
        table.column(title, align, move |row| row.get(index).cloned().unwrap_or_default())
    };
    listing.titles.iter().enumerate().fold(Table::new(), column).write(out, &listing.rows)
}

pub fn command(
    out: &mut dyn Write,
    command: &[String],
    blockers: &[PlanFinding],
) -> io::Result<()> {
    if blockers.iter().any(|blocker| blocker.is_permanent) {
        return writeln!(out, "\nNothing has been changed, and weir cannot apply this plan.");
    }
    let when =
        if blockers.is_empty() { "To apply this" } else { "To apply this, once nothing blocks it" };

    let is_for_pasting = table::terminal_width().is_some();
    let command =
        if is_for_pasting { shell::command_lines(command) } else { shell::command_line(command) };
    writeln!(out, "\nNothing has been changed. {when}:\n  {command}")
}

pub fn outcome(
    out: &mut dyn Write,
    id: &str,
    receipt: &Receipt,
    command: &[String],
) -> io::Result<()> {
    let troubled: Vec<_> = receipt.items.iter().filter(|item| !item.status.is_success()).collect();
    Table::<&ReceiptItem>::new()
        .column("what", Left, |item| item.subject.clone())
        .column("outcome", Left, |item| item.status.word().to_owned())
        .column("why", Left, |item| item.detail.clone())
        .write(out, &troubled)?;
    let colour = if receipt.status.is_success() { AnsiColor::Green } else { AnsiColor::Red };
    labelled(
        out,
        receipt.status.word(),
        colour.on_default().bold(),
        &args::summary_with_advice(receipt, id, command),
    )?;
    receipt.notes.iter().try_for_each(|note| labelled(out, "", Style::new(), note))
}

pub fn receipt(
    out: &mut dyn Write,
    id: &str,
    undo: bool,
    receipt: &Receipt,
    command: &[String],
) -> io::Result<()> {
    writeln!(out)?;
    outcome(out, id, receipt, command)?;

    let text = if undo {
        format!("{id}; `{}` undoes it", args::follow_up(command, "undo", id))
    } else {
        id.to_owned()
    };
    labelled(out, "run", Style::new().dimmed(), &text)
}
