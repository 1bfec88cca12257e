//! Names what is missing, above whatever screen is open.

use ratatui::layout::Rect;

use super::{Canvas, inset, span, take_top};
use crate::text::human;
use crate::tui::action::Action;

/// Gives the area that is left for the screen.
pub fn draw(canvas: &mut Canvas, mut area: Rect) -> Rect {
    let (theme, estate) = (canvas.theme, canvas.estate);
    let mut problems = vec![];
    for link in &estate.links {
        if let Some(failure) = &link.failure {
            let due =
                link.next_poll.map(|due| due.duration_since(estate.now).as_secs_f64().round());
            let retry = match due {
                Some(seconds @ 1.0..) => format!("Retrying in {seconds}s."),
                _ => "Retrying now.".to_owned(),
            };
            problems.push((format!("{}: {failure} {retry}", link.name), theme.critical.not_bold()));
        } else if let Some(snapshot) = &link.snapshot {
            let gaps = snapshot.gaps.iter().map(|gap| format!("{}: {}.", link.name, gap.cause));
            problems.extend(gaps.map(|text| (text, theme.warning)));
        }
    }
    // With nothing else to show, the whole of each message is worth the room.
    let has_data = estate.links.iter().any(|link| link.snapshot.is_some());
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
