//! Opens one record in the user's editor, and leads to the plan that sends it.

use crossterm::event::{Event, KeyCode};
use ratatui::layout::Rect;

use super::plan::PlanScreen;
use crate::model::Name;
use crate::ops::write::{CopyIntent, Draft, Editing, Intent, RedriveIntent, ReplayIntent};
use crate::ops::{PartitionRange, ReadRequest, RecordSource};
use crate::payload::Message;
use crate::text::human::capitalised;
use crate::tui::job::{JobEvent, JobRequest, Task};
use crate::tui::message::{EditOutcome, Effect};
use crate::tui::screens::screen::{Response, Screen};
use crate::tui::state::AppState;
use crate::tui::widgets::Canvas;

pub struct EditScreen {
    connection: Name,
    status: String,
    /// The plan for the record as it is, and the edit so far. Both are set once the editor has ended.
    draft: Option<Box<Draft>>,
    unfinished: Option<Box<Editing>>,
    job_request: JobRequest,
}

/// A dead letter goes to its origin, and any other record of a log to the end of its own stream.
pub fn open(connection: &Name, message: &Message, browsed: &ReadRequest, is_log: bool) -> Response {
    let record = &message.record;
    let mut request = ReadRequest {
        decoding: browsed.decoding.clone(),
        ..ReadRequest::new(record.stream.clone())
    };
    if is_log {
        request.partitions = vec![PartitionRange::only(record.partition.clone(), &record.position)];
    } else {
        request.source = RecordSource::Memory([record.clone()].into());
    }
    let copy = CopyIntent::new(request);
    let intent = if message.dead_letter.is_some() || !is_log {
        Intent::Redrive(Box::new(RedriveIntent {
            copy,
            ..RedriveIntent::new(record.stream.clone())
        }))
    } else {
        let into = record.stream.clone();
        Intent::Replay(Box::new(ReplayIntent {
            copy,
            file: None,
            into,
            into_connection: None,
            provenance: true,
            count: true,
        }))
    };
    Response::Open(Box::new(EditScreen {
        job_request: JobRequest::start(connection, Task::Draft(intent)),
        connection: connection.clone(),
        status: "Opening the editor…".to_owned(),
        draft: None,
        unfinished: None,
    }))
}

impl EditScreen {
    fn edit(&mut self) -> Response {
        self.draft.clone().map_or(Response::Nothing, |draft| {
            Response::Effect(Effect::Edit(draft, self.unfinished.take()))
        })
    }
}

impl Screen for EditScreen {
    fn title(&self) -> String {
        "edit".to_owned()
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect) {
        canvas.placeholder(area, &self.status);
    }

    fn on_input(&mut self, event: &Event, _state: &AppState) -> Option<Response> {
        (event.as_key_event()?.code == KeyCode::Enter).then(|| self.edit())
    }

    fn fixed_keys(&self) -> Option<&'static [(&'static str, &'static str)]> {
        Some(if self.draft.is_some() {
            &[("enter", "edit again"), ("esc", "back")]
        } else {
            &[("esc", "back")]
        })
    }

    fn take_job_request(&mut self) -> JobRequest {
        std::mem::take(&mut self.job_request)
    }

    fn on_job_event(&mut self, event: JobEvent, _state: &AppState) -> Response {
        match event {
            JobEvent::Drafted(Ok(draft)) => self.draft = Some(draft),
            JobEvent::Drafted(Err(failure)) => self.status = capitalised(&failure.to_string()),
            _ => return Response::Nothing,
        }
        self.edit()
    }

    fn on_edited(&mut self, EditOutcome { intent, unfinished }: EditOutcome) -> Response {
        self.unfinished = unfinished;
        match intent {
            Ok(intent) => {
                self.status = "Nothing has been sent.".to_owned();
                Response::Open(Box::new(PlanScreen::new(&self.connection, intent)))
            }
            Err(failure) => {
                self.status = capitalised(&failure.to_string());
                Response::Nothing
            }
        }
    }

    fn leads_to_a_write(&self) -> bool {
        true
    }
}
