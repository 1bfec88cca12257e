//! The keys of the current screen, from the same table that dispatches them.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use crate::tui::action::{Action, EVERYWHERE, MOVES, ON_LISTS};
use crate::tui::app::HelpScroll;
use crate::tui::screens::Screen;
use crate::tui::widgets::{Canvas, span};

const KEY_WIDTH: usize = 12;
const MOUSE: [(&str, &str); 3] =
    [("wheel", "scroll"), ("click", "select; again to open"), ("shift-drag", "select text")];
const LEGEND: [(&str, &str); 4] = [
    ("≥ ≤ ~", "at least, at most, about"),
    ("?", "unknown; never zero"),
    ("-", "no such figure here"),
    ("●", "marked row"),
];

pub fn draw(canvas: &mut Canvas, area: Rect, screen: &dyn Screen, scroll: &HelpScroll) {
    let mut own: Vec<_> =
        screen.usable_actions(canvas.state).into_iter().map(|(action, _)| action).collect();
    own.retain(|action| !EVERYWHERE.contains(action));
    let on_lists = if screen.list().is_some() { ON_LISTS } else { &[Action::Copy] };
    let others = on_lists.iter().filter(|action| !own.contains(action));
    let here: Vec<_> = own.iter().chain(others).copied().collect();
    let mut left = section(canvas, &screen.title(), &here);
    left.extend(section(canvas, "Moving", MOVES));
    left.extend(section(canvas, "Mouse", &[]));
    left.extend(MOUSE.map(|(gesture, meaning)| entry(canvas, gesture, meaning)));
    let mut right = section(canvas, "Everywhere", EVERYWHERE);
    right.push(vec![span("Signs", canvas.theme.heading)]);
    right.extend(LEGEND.map(|(sign, meaning)| entry(canvas, sign, meaning)));

    let columns = if area.width >= 78 { vec![left, right] } else { vec![[left, right].concat()] };
    let lines = columns.iter().map(Vec::len).max().unwrap_or(0) as u16;
    let place = area.centered(Constraint::Max(84), Constraint::Max(lines + 2));
    let scrolls = lines + 2 > place.height;
    let inside = canvas.panel(place, if scrolls { "Keys (↓ for more)" } else { "Keys" });
    let areas =
        Layout::horizontal(vec![Constraint::Fill(1); columns.len()]).spacing(1).split(inside);
    scroll.0.update(|above| above.min(lines.saturating_sub(inside.height)));
    let skipped = usize::from(scroll.0.get());
    for (column, area) in columns.into_iter().zip(areas.iter()) {
        area.rows()
            .zip(column.into_iter().skip(skipped))
            .for_each(|(row, line)| canvas.line(row, line));
    }
}

fn section(canvas: &Canvas, title: &str, actions: &[Action]) -> Vec<Vec<Span<'static>>> {
    let entries = actions.iter().map(|action| {
        let keys = canvas.keymap.labels(*action).collect::<Vec<_>>().join(" ");
        let keys = if keys.is_empty() { format!(":{}", action.info().name) } else { keys };
        entry(canvas, &keys, action.info().help)
    });
    [vec![span(title, canvas.theme.heading)]].into_iter().chain(entries).collect()
}

fn entry(canvas: &Canvas, keys: &str, meaning: &str) -> Vec<Span<'static>> {
    vec![span(format!("{keys:KEY_WIDTH$} "), canvas.theme.key), span(meaning, Style::new())]
}
