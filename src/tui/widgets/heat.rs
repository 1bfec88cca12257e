//! One cell for each partition: its size is the backlog, and its colour the verdict.

use ratatui::layout::Rect;

use super::{Canvas, span, take_top};
use crate::model::{Backlog, ConsumerReport, Reading, Verdict};

fn magnitude(backlog: &Backlog) -> Option<f64> {
    match backlog.size() {
        Reading::Absent => backlog.age.get().map(|age| age.as_secs_f64()),
        size => size.get().map(|size| size as f64),
    }
}

/// With a caption underneath. Where the partitions outnumber the cells, each cell shows the worst
/// of several. Gives the number of lines used.
pub fn draw(
    canvas: &mut Canvas,
    mut area: Rect,
    report: &ConsumerReport,
    pointed: Option<usize>,
) -> u16 {
    let backlogs = &report.consumer.partitions;
    let columns = usize::from(area.width);
    let capacity = columns * usize::from(area.height.saturating_sub(1));
    if backlogs.len() < 2 || capacity == 0 {
        return 0;
    }
    let (theme, top) = (canvas.theme, area.y);
    let each = backlogs.len().div_ceil(capacity);
    let peak = backlogs.iter().filter_map(magnitude).fold(0.0, f64::max);
    let cell = |first: usize| {
        let run = first..(first + each).min(backlogs.len());
        let verdict =
            run.clone().map(|index| report.statuses[index].verdict).min().unwrap_or(Verdict::Ok);
        let greatest = run
            .clone()
            .map(|index| magnitude(&backlogs[index]))
            .try_fold(0.0, |a, b| Some(f64::max(a, b?)));
        let symbol = match greatest {
            _ if verdict == Verdict::Lost => '!',
            None => '?',
            Some(0.0) => '·',
            Some(size) if size < peak / 3.0 => '▪',
            Some(size) if size < peak * 0.9 || verdict == Verdict::Ok => '■',
            Some(_) => '█',
        };
        let is_pointed = pointed.is_some_and(|index| run.contains(&index));
        span(
            symbol.to_string(),
            if is_pointed {
                theme.verdict(verdict).patch(theme.selected)
            } else {
                theme.verdict(verdict)
            },
        )
    };
    let cells: Vec<_> = (0..backlogs.len()).step_by(each).map(cell).collect();
    for line in cells.chunks(cells.len().div_ceil(cells.len().div_ceil(columns))) {
        canvas.line(take_top(&mut area, 1), line.to_vec());
    }
    let noun = report.consumer.words.parts.noun();
    let caption = match each {
        1 => format!("lag of each of {} {noun}s", backlogs.len()),
        _ => format!("{} {noun}s, the worst of each {each}", backlogs.len()),
    };
    canvas.line(take_top(&mut area, 1), vec![span(caption, theme.muted)]);
    area.y - top
}
