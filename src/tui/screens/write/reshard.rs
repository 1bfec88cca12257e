//! Asks how many partitions a stream is to have.

use super::{Questions, ask, required, required_number};
use crate::config::parse_duration;
use crate::model::{Failure, Name, StreamReport};
use crate::ops::write::{Intent, ReshardIntent};
use crate::text::human;
use crate::tui::estate::Estate;
use crate::tui::screens::Response;
use crate::tui::widgets::form::{Field, Form};

const TO: &str = "To";
const MEASURE_FOR: &str = "Measure for";

struct ReshardQuestions {
    connection: Name,
    stream: Name,
}

pub fn open(report: &StreamReport) -> Response {
    let (stream, noun) = (&report.stream, report.stream.words.partition);
    if noun.is_empty() {
        return Response::Problem(format!("A {} cannot be resharded.", stream.words.stream));
    }
    let fields = vec![
        Field::text(TO, "", format!("How many {noun}s it is to have in all.")),
        Field::text(
            MEASURE_FOR,
            human::setting(ReshardIntent::OBSERVE),
            "How long the plan watches the rates, to say whether this would help.",
        ),
    ];
    let form = Form::new(format!("Reshard {}", stream.name), fields, &["Show the plan"])
        .introduced(format!("It has {} now.", human::counted(stream.partitions.len(), noun)));
    let questions =
        ReshardQuestions { connection: report.connection.clone(), stream: stream.name.clone() };
    ask("reshard", &report.connection, form, questions)
}

impl Questions for ReshardQuestions {
    fn intent(&self, form: &Form, _: usize, _: &Estate) -> Result<Intent, Failure> {
        Ok(Intent::Reshard(ReshardIntent {
            connection: self.connection.clone(),
            stream: self.stream.clone(),
            to: required_number(form, TO)?,
            observe: parse_duration(required(form, MEASURE_FOR)?)?,
        }))
    }
}
