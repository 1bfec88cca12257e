//! Asks how many partitions a stream is to have, or which shards are to be split or merged.

use super::{Questions, ask, required, required_number};
use crate::config::parse_duration;
use crate::model::{
    Change, Failure, Name, Partition, PartitionId, Reshaping, ReshardIntent, SAMPLE_PERIOD,
    StreamReport,
};
use crate::ops::write::Intent;
use crate::text::human;
use crate::tui::screens::screen::Response;
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

const BY: &str = "By";
const TO: &str = "To";
const SHARD: &str = "Shard";
const AT: &str = "At";
const WITH: &str = "With";
const MEASURE_FOR: &str = "Measure for";

struct ReshardQuestions {
    stream: Name,
    has_shards: bool,
}

/// Two marked shards suggest a merge, and one a split.
pub fn open(
    report: &StreamReport,
    selected: Option<PartitionId>,
    marked: &[PartitionId],
) -> Response {
    let (stream, noun) = (&report.stream, report.stream.words.parts.noun());

    let has_shards = stream.partitions.iter().any(|partition| partition.lineage.is_some());
    let is_open = |id: &&PartitionId| stream.partition(id).is_some_and(Partition::is_open);
    if let Some(closed) = marked.iter().find(|id| !is_open(id)) {
        return Response::Problem(format!("{closed} is closed, and cannot be split or merged."));
    }
    let (by, focus) = match marked.len() {
        1 if has_shards => ("split", AT),
        2 if has_shards => ("merge", WITH),
        _ if has_shards => ("count", BY),
        _ => ("count", TO),
    };
    let first_open = stream.open_partitions().next().map(|shard| &shard.id);
    let [first, second] =
        [marked.first().or(selected.as_ref().filter(is_open)).or(first_open), marked.get(1)]
            .map(|id| id.map_or("", PartitionId::as_str));
    let fields = vec![
        Field::choice(
            BY,
            &["count", "split", "merge"],
            by,
            "A count makes even shards. A split or a merge leaves the others alone.",
        ),
        Field::text(TO, "", format!("The new total number of {noun}s.")),
        Field::text(SHARD, first, "Its id, or its number."),
        Field::choice(
            AT,
            &["midpoint", "median"],
            "",
            "The median splits the keys of its newest records evenly.",
        ),
        Field::text(WITH, second, "The shard next to it in the hash space."),
        Field::text(
            MEASURE_FOR,
            human::setting(if has_shards { SAMPLE_PERIOD } else { ReshardIntent::OBSERVE }),
            "How long the plan watches the rates, to say whether this would help.",
        ),
    ];
    let form = Form::new(format!("Reshard {}", stream.name), fields, &["Show the plan"])
        .introduced(format!(
            "It has {} now.",
            human::counted(stream.open_partitions().count(), noun)
        ))
        .focused_on(focus);
    let stream = stream.name.clone();
    ask("reshard", &report.connection, form, ReshardQuestions { stream, has_shards })
}

impl Questions for ReshardQuestions {
    fn adjust(&self, form: &mut Form) {
        form.show(&[BY], self.has_shards);
        let (is_split, is_merge) = (form.value(BY) == "split", form.value(BY) == "merge");
        form.show(&[TO], !is_split && !is_merge);
        form.show(&[SHARD], is_split || is_merge);
        form.show(&[AT], is_split);
        form.show(&[WITH], is_merge);
    }

    fn intent(&self, form: &Form, _: usize, _: &AppState) -> Result<Intent, Failure> {
        let shard = |label| required(form, label).map(PartitionId::new);
        let change = match form.value(BY) {
            "split" => {
                Reshaping::Split(shard(SHARD)?, form.value(AT).parse().map_err(Failure::usage)?)
            }
            "merge" => Reshaping::Merge(shard(SHARD)?, shard(WITH)?),
            _ => Reshaping::To(required_number(form, TO)?),
        };
        Ok(Intent::Change(Change::Reshard(ReshardIntent {
            stream: self.stream.clone(),
            change,
            observe: Some(parse_duration(required(form, MEASURE_FOR)?)?),
        })))
    }
}
