//! Asks which of a topic's messages are to be fetched, and leads to the plan that fetches them.

use super::copy::{self, FILTER, FROM};
use super::seek::{PARTITIONS, consumers_of};
use super::{Questions, ask, number, plan};
use crate::model::{Failure, Name, Shape};
use crate::ops::write::{BrowseIntent, Intent};
use crate::ops::{ReadRequest, Start};
use crate::payload::Filter;
use crate::tui::screens::screen::Response;
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

const WHAT: &str = "Backlog of";
const RETAINED: &str = "none: the topic's past";
const LIMIT: &str = "Limit";
const DIRECT: &str = "Direct pull";

struct BrowseQuestions(BrowseIntent);

fn intent(name: &Name, holds_failures: bool) -> BrowseIntent {
    BrowseIntent {
        request: ReadRequest::new(name.clone()),
        hold: None,
        direct: false,
        holds_failures,
        for_causes: false,
    }
}

/// For the messages of a queue that have this text.
pub fn search(connection: &Name, name: &Name, text: String) -> Response {
    let mut intent = intent(name, true);
    intent.request.query.texts.push(text);
    plan(connection, Intent::Browse(Box::new(intent)))
}

/// For a dead-letter queue, or any queue that is not a subscription.
pub fn queue(
    connection: &Name,
    name: &Name,
    shape: Shape,
    for_causes: bool,
    state: &AppState,
) -> Response {
    let intent = BrowseIntent { for_causes, ..intent(name, true) };
    match shape {
        Shape::Topic => open(connection, intent, None, state),
        _ => plan(connection, Intent::Browse(Box::new(intent))),
    }
}

pub fn topic(
    connection: &Name,
    name: &Name,
    subscription: Option<&str>,
    state: &AppState,
) -> Response {
    let report = state.stream(connection, name);
    let retains = report.is_some_and(|report| report.stream.retention.value().is_some());
    let mut choices: Vec<Name> = retains.then(|| RETAINED.into()).into_iter().collect();
    choices.extend(consumers_of(connection, name, state));
    let listed =
        report.iter().flat_map(|report| &report.stream.partitions).map(|it| it.id.as_str());
    for name in listed.chain(subscription) {
        if choices.iter().all(|known| **known != *name) {
            choices.push(name.into());
        }
    }
    let hint = "What this subscription has not acknowledged yet.";
    let field = Field::choice(WHAT, &choices, subscription.unwrap_or_default(), hint);
    open(connection, intent(name, false), (!choices.is_empty()).then_some(field), state)
}

fn open(
    connection: &Name,
    intent: BrowseIntent,
    what: Option<Field>,
    state: &AppState,
) -> Response {
    let mut fields = Vec::from_iter(what);
    fields.extend(copy::window_fields(connection, &intent.request, state));
    fields.extend([
        copy::filter_field(&intent.request),
        Field::text(LIMIT, "1,000", "Stop after this many matches. Empty for all."),
        Field::toggle(DIRECT, false, "Pull from the subscription itself, and not from a temporary copy. The plan states the cost."),
    ]);
    let form = Form::new(format!("Browse {}", intent.request.stream), fields, &["Show the plan"]);
    ask("browse", connection, form.focused_on(FROM), BrowseQuestions(intent))
}

impl Questions for BrowseQuestions {
    fn adjust(&self, form: &mut Form) {
        form.show(&[PARTITIONS], false);
        form.show(&[DIRECT], form.value(WHAT) != RETAINED);
    }

    fn intent(&self, form: &Form, _: usize, state: &AppState) -> Result<Intent, Failure> {
        let subscription = form.filled(WHAT).filter(|name| *name != RETAINED);
        let request = ReadRequest {
            start: subscription.map_or(Start::Oldest, |name| Start::Consumer(name.into())),
            window: copy::window(form, state)?,
            query: form.value(FILTER).parse()?,
            limit: number(form, LIMIT)?,
            ..self.0.request.clone()
        };
        Filter::new(&request.query)?;
        let intent = BrowseIntent { request, direct: form.is_on(DIRECT), ..self.0.clone() };
        Ok(Intent::Browse(Box::new(intent)))
    }
}
