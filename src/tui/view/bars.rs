//! The lines that frame every screen: connections and time, tabs or breadcrumbs, and hints.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use crate::text::cut::cut_middle;
use crate::text::human;
use crate::tui::action::Action;
use crate::tui::app::{App, OpenScreen, Overlay};
use crate::tui::mouse::Target;
use crate::tui::runs::OwnRun;
use crate::tui::state::ConnectionState;
use crate::tui::widgets::form::without_password;
use crate::tui::widgets::{Canvas, inset, span, width};

pub fn status(canvas: &mut Canvas, area: Rect) {
    let (theme, state) = (canvas.theme, canvas.state);
    canvas.buffer.set_style(area, theme.bar);
    let now = state.now.to_zoned_datetime(state.timezone.clone());
    let mut right = vec![span(now.strftime("%H:%M:%S %Z ").to_string(), theme.muted)];
    if state.is_paused() {
        let oldest = state
            .connections
            .iter()
            .filter_map(|connection| Some(connection.assessment.as_ref()?.fully_refreshed_at))
            .min();
        let age = oldest.map(|at| format!(", data {} old", human::duration(state.since(at))));
        right.insert(0, span(format!("PAUSED{}  ", age.unwrap_or_default()), theme.warning.bold()));
    }
    let writes: Vec<_> = state.runs.running().map(run_chip).collect();
    if !writes.is_empty() {
        right.insert(0, span(format!("{}  ", human::list(writes, 1)), theme.accent.bold()));
    }
    let room = canvas.line_right(area, right);
    let chips = |wordy| {
        let chips = state.connections.iter().flat_map(|connection| chip(canvas, connection, wordy));
        [span(" weir ", theme.brand)].into_iter().chain(chips).collect::<Vec<_>>()
    };
    let wordy = chips(true);
    let spans = if width(&wordy) <= room.width || state.connections.len() == 1 {
        wordy
    } else {
        chips(false)
    };
    canvas.line(room, spans);
}

/// A write that is going on shows on every screen.
fn run_chip(run: &OwnRun) -> String {
    let state = match (run.progress.paused, run.progress.fraction) {
        (true, _) => "paused".to_owned(),
        (_, Some(fraction)) => format!("{:.0}%", (fraction * 100.0).floor()),
        _ => "pending".to_owned(),
    };
    format!("{} {state}", run.plan.action())
}

/// A connection's name and state. The short form keeps a word for any state that is not well.
fn chip(canvas: &Canvas, connection: &ConnectionState, wordy: bool) -> Vec<Span<'static>> {
    let theme = canvas.theme;
    let staleness = canvas.state.staleness(&connection.name).map(human::duration);
    let (state, style) = match (&connection.assessment, &connection.failure, staleness) {
        (_, _, Some(age)) if wordy => (format!("stale, data {age} old"), theme.critical),
        (_, _, Some(_)) => ("stale".to_owned(), theme.critical),
        (None, Some(_), _) => ("failed".to_owned(), theme.critical),
        (None, None, _) => ("connecting".to_owned(), theme.muted),
        (Some(assessment), ..) if !assessment.gaps.is_empty() => {
            ("partial".to_owned(), theme.warning)
        }
        (Some(assessment), ..) => match assessment.notices.first() {
            Some(notice) if wordy => (notice.clone(), theme.warning),
            Some(_) => ("note".to_owned(), theme.warning),
            None => (String::new(), theme.ok),
        },
    };
    // A long host name must not push the state out of sight.
    let name = cut_middle(&connection.name, if wordy { 24 } else { 12 });
    let mut spans = vec![span("  ● ", style), span(name, theme.strong)];
    if connection.production {
        spans.extend([
            Span::raw(" "),
            span(if wordy { " PRODUCTION " } else { "PROD" }, theme.production),
        ]);
    }
    if connection.read_only && wordy {
        spans.push(span(" read-only", theme.muted));
    }
    if !state.is_empty() {
        spans.push(span(format!(" {state}"), style));
    }
    spans
}

pub fn tabs(canvas: &mut Canvas, area: Rect, app: &App) {
    let theme = canvas.theme;
    let status = app.screen().list().map(|list| list.status()).unwrap_or_default();
    let style = if active_filter(app).is_some() { loud(canvas) } else { theme.muted };
    let room = canvas.line_right(inset(area), vec![span(status, style)]);
    let (mut labels, separator) = if app.trail.is_empty() {
        (vec![], Span::raw("  "))
    } else {
        (crumbs(canvas, app), span(" › ", theme.border))
    };
    let gap = separator.width() as u16;
    let fits = |labels: &[Label]| {
        let widths = labels.iter().map(|(_, spans)| width(spans).saturating_add(gap));
        widths.fold(0, u16::saturating_add) <= room.width + gap
    };
    if app.trail.is_empty() {
        for titles in [Titles::Full, Titles::Short, Titles::Cut] {
            labels = tab_labels(canvas, app, titles);
            if fits(&labels) {
                break;
            }
        }
    } else {
        // The innermost crumb matters most, so the outer ones give way.
        while labels.len() > 1 && !fits(&labels) {
            labels.remove(0);
        }
    }
    let mut spans = vec![];
    for (target, label) in labels {
        let place = Rect { x: room.x.saturating_add(width(&spans)), width: width(&label), ..room };
        canvas.targets.push((place.intersection(room), target));
        spans.extend(label.into_iter().chain([separator.clone()]));
    }
    spans.pop();
    canvas.line(room, spans);
}

fn active_filter(app: &App) -> Option<&str> {
    app.screen().filter().filter(|text| !text.is_empty())
}

/// For a filter, which hides rows for as long as it is forgotten. It stands out without colour too.
fn loud(canvas: &Canvas) -> Style {
    canvas.theme.warning.reversed()
}

/// A tab or a breadcrumb.
type Label = (Target, Vec<Span<'static>>);

fn crumbs(canvas: &Canvas, app: &App) -> Vec<Label> {
    let screens = [&app.tabs[app.tab].1].into_iter().chain(&app.trail).enumerate();
    let crumb = |(depth, slot): (usize, &OpenScreen)| {
        let style = if depth == app.trail.len() { canvas.theme.strong } else { canvas.theme.muted };
        (Target::Crumb(depth), vec![span(slot.screen.title(), style)])
    };
    screens.map(crumb).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Titles {
    Full,
    Short,
    /// The last tabs have their titles cut, unless one of them is in front.
    Cut,
}

fn tab_labels(canvas: &Canvas, app: &App, titles: Titles) -> Vec<Label> {
    const NEVER_CUT: usize = 4;
    let (theme, mut labels) = (canvas.theme, vec![]);
    for (index, (action, slot)) in app.tabs.iter().enumerate() {
        let (screen, is_shown) = (&slot.screen, index == app.tab);
        if !is_shown && !screen.is_relevant(canvas.state) {
            continue;
        }
        let title = match titles {
            Titles::Full => screen.title(),
            Titles::Cut if !is_shown && index >= NEVER_CUT => {
                screen.short_title().chars().take(4).collect()
            }
            _ => screen.short_title(),
        };
        let key = canvas.keymap.labels(*action).next().unwrap_or_default();
        let style = if is_shown { theme.strong.underlined() } else { theme.muted };
        labels.push((Target::Tab(index), vec![span(key + " ", theme.accent), span(title, style)]));
    }
    labels
}

pub fn footer(canvas: &mut Canvas, area: Rect, app: &App) {
    let theme = canvas.theme;
    canvas.buffer.set_style(area, theme.bar);
    let area = inset(area);
    match (&app.overlay, &app.notice) {
        (Some(Overlay::Filter(input)), _) => {
            let room = match input.value() {
                "" => canvas.line_right(area, vec![span(app.screen().filter_help(), theme.muted)]),
                _ => area,
            };
            prompt(canvas, room, "/", input);
        }
        (Some(Overlay::Command(bar)), _) if bar.input.value().contains("://") => {
            prompt(canvas, area, ":", &without_password(&bar.input))
        }
        (Some(Overlay::Command(bar)), _) => prompt(canvas, area, ":", &bar.input),
        (Some(Overlay::Help(_)), _) => {
            canvas.line(area, vec![span("Any key closes the help.", theme.muted)])
        }
        (None, Some(notice)) => {
            let style = if notice.is_problem { theme.warning } else { theme.ok };
            canvas.line(area, vec![span(&notice.text, style)]);
        }
        (None, None) => hints(canvas, area, app),
    }
}

fn prompt(canvas: &mut Canvas, area: Rect, sign: &str, input: &tui_input::Input) {
    canvas.line(area, vec![span(sign, canvas.theme.key)]);
    canvas.input(Rect { x: area.x + 1, width: area.width.saturating_sub(1), ..area }, input, true);
}

/// As many of the screen's keys as fit. Help always does.
fn hints(canvas: &mut Canvas, area: Rect, app: &App) {
    let (theme, screen) = (canvas.theme, app.screen());
    let pair = |key: &str, label: &str| {
        vec![span(key, theme.key), span(format!(" {label}   "), Style::new())]
    };
    if let Some(keys) = screen.fixed_keys() {
        return canvas.line(area, keys.iter().flat_map(|(key, label)| pair(key, label)).collect());
    }
    let hint = |action, label: &str| Some(pair(&app.keymap.labels(action).next()?, label));
    let mut help = hint(Action::Help, "help").unwrap_or_default();
    help.last_mut().into_iter().for_each(|label| label.content = " help".into());
    let room = canvas.line_right(area, help);
    let mut spans = match active_filter(app) {
        Some(text) => {
            vec![span(format!(" filter: {} ", cut_middle(text, 24)), loud(canvas)), Span::raw("  ")]
        }
        None => vec![],
    };
    let back = (!app.trail.is_empty()).then_some((Action::Back, "back"));
    let own = screen.usable_actions(canvas.state);
    let has_own_word = own.iter().any(|(action, _)| *action == Action::Filter);
    let filter = screen.filter().filter(|_| !has_own_word).map(|_| (Action::Filter, "filter"));
    let rest = [(Action::Command, "command"), (Action::Quit, "quit")];
    for (action, label) in own.into_iter().chain(filter).chain(back).chain(rest) {
        let hint = hint(action, label).unwrap_or_default();
        if width(&spans) + width(&hint) <= room.width + 3 {
            spans.extend(hint);
        }
    }
    spans
        .last_mut()
        .into_iter()
        .for_each(|last| last.content = last.content.trim_end().to_owned().into());
    canvas.line(room, spans);
}
