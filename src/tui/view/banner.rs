//! Names what is missing, above whatever screen is open.

use std::sync::Arc;
use std::time::Duration;

use ratatui::layout::Rect;

use crate::ops::JournalEntry;
use crate::text::human;
use crate::text::phrase::about_connection;
use crate::tui::action::Action;
use crate::tui::widgets::{Canvas, inset, span, take_top};

/// After this long, a consumer without members is more likely down for another reason.
const STOP_REMEMBERED: Duration = Duration::from_hours(24);

/// Gives the area that is left for the screen.
pub fn draw(canvas: &mut Canvas, mut area: Rect) -> Rect {
    let (theme, state) = (canvas.theme, canvas.state);
    let is_still_down = |run: &&Arc<JournalEntry>| {
        let own = state.consumers().filter(|it| it.connection == run.plan.cluster().connection);
        let mut stopped = own.filter(|it| run.stopped.contains(&it.consumer.name));
        stopped.any(|it| it.consumer.members.value().is_some_and(|members| members.is_empty()))
    };
    let recent = state
        .runs
        .entries()
        .filter(|run| !run.stopped.is_empty() && state.since(run.at) < STOP_REMEMBERED);
    let left_stopped = recent.filter(is_still_down).filter_map(|run| run.left_stopped());
    let mut problems = Vec::from_iter(left_stopped.map(|text| (text, theme.critical)));
    for connection in &state.connections {
        if let Some(failure) = &connection.failure {
            let due =
                connection.next_poll.map(|due| due.duration_since(state.now).as_secs_f64().round());
            let retry = match due {
                Some(seconds @ 1.0..) => format!("Retrying in {seconds}s."),
                _ => "Retrying now.".to_owned(),
            };
            problems.push((
                about_connection(&connection.name, format!("{failure} {retry}")),
                theme.critical.not_bold(),
            ));
        } else if let Some(assessment) = &connection.assessment {
            let gaps = assessment
                .gaps
                .iter()
                .map(|gap| about_connection(&connection.name, format!("{}.", gap.cause)));
            problems.extend(gaps.map(|text| (text, theme.warning)));
        }
    }
    // With nothing else to show, the whole of each message is worth the room.
    let has_data = state.connections.iter().any(|connection| connection.assessment.is_some());
    let mut room = if has_data { (area.height / 7).max(2) } else { area.height * 2 / 3 };
    let each = (room / (problems.len() as u16).max(1)).max(1);
    for (index, (text, style)) in problems.iter().enumerate() {
        let left = problems.len() - index;
        if room == 1 && left > 1 {
            let key =
                canvas.keymap.labels(Action::Connections).next().unwrap_or(":connections".into());
            let text = format!("{}; {key} lists them.", human::counted(left, "more problem"));
            canvas.line(inset(take_top(&mut area, 1)), vec![span(text, *style)]);
            break;
        }
        let used =
            canvas.paragraph(inset(Rect { height: each.min(area.height), ..area }), text, *style);
        take_top(&mut area, used);
        room = room.saturating_sub(used);
    }
    area
}
