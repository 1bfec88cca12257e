//! The heaviest keys among a stream's newest records.

use ratatui::layout::Rect;

use super::screen::{Response, Screen, has_list};
use crate::columns::key;
use crate::model::{Name, PartitionId};
use crate::ops::HeavyKey;
use crate::tui::job::{JobEvent, JobRequest, Task};
use crate::tui::state::AppState;
use crate::tui::widgets::Canvas;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};

const KEYS_LISTED: usize = 200;

pub struct Keys {
    connection: Name,
    stream: Name,
    list: List<HeavyKey>,
    /// What was sampled, and what could not be. `None` until the sample is in.
    outcome: Option<(String, Vec<String>)>,
    job_request: JobRequest,
}

impl Row for HeavyKey {
    type Key = (PartitionId, String);

    fn key(&self) -> Self::Key {
        (self.partition.clone(), self.key.clone())
    }

    fn terms(&self) -> Vec<&str> {
        vec![&self.key, self.partition.as_str()]
    }

    fn summary(&self) -> String {
        self.key.clone()
    }

    fn connection(&self) -> Option<&str> {
        None
    }
}

impl Keys {
    pub fn new(connection: Name, stream: Name) -> Self {
        let columns = [key::KEY, key::PARTITION, key::RECORDS, key::SHARE, key::PARTITION_SHARE];
        let job_request = JobRequest::start(&connection, Task::Keys(stream.clone()));
        Self {
            connection,
            stream,
            list: List::new(columns.map(Column::of).into()),
            outcome: None,
            job_request,
        }
    }
}

impl Screen for Keys {
    has_list!();

    fn title(&self) -> String {
        format!("keys of {}", self.stream)
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let Some((sampled, problems)) = &self.outcome else {
            return canvas.placeholder(area, "Reading its newest records…");
        };
        problems
            .iter()
            .take(2)
            .for_each(|it| canvas.take_paragraph(&mut area, 2, it, canvas.theme.warning));
        canvas.take_paragraph(&mut area, 2, sampled, canvas.theme.muted);
        self.list.draw(canvas, area, "");
    }

    fn take_job_request(&mut self) -> JobRequest {
        std::mem::take(&mut self.job_request)
    }

    fn on_job_event(&mut self, event: JobEvent, _state: &AppState) -> Response {
        match event {
            JobEvent::Keys(Ok(counts)) => {
                self.list.set_rows(counts.heaviest().into_iter().take(KEYS_LISTED).collect());
                self.outcome = Some((
                    counts.describe(),
                    counts.gaps.iter().map(ToString::to_string).collect(),
                ));
            }
            JobEvent::Keys(Err(failure)) => {
                self.outcome = Some((String::new(), vec![failure.to_string()]))
            }
            _ => {}
        }
        Response::Nothing
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(state.command(&["keys", "--", &self.stream], Some(&self.connection)))
    }
}
