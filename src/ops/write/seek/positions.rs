//! Positions that the user lists in a CSV file.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::Path;

use crate::config::read_text;
use crate::model::{Destination, Failure, PartitionPositions, add_position};
use crate::text::human;

const FORM: &str = "Each row is TOPIC,PARTITION,OFFSET, with GROUP in front if there are several, \
    as `kafka-consumer-groups --reset-offsets --export` writes them.";
/// The titles of the group, stream, partition and position, without case or punctuation.
const TITLES: [&[&str]; 4] = [
    &["group", "consumer", "consumergroup", "groupid"],
    &["topic", "stream"],
    &["partition", "shard"],
    &["newoffset", "offset", "position", "currentoffset"],
];

pub async fn read_positions(path: &Path, consumer: &str) -> Result<Destination, Failure> {
    let file = path.to_owned();
    let text = tokio::task::spawn_blocking(move || read_text(&file)).await;
    let text = text.map_err(|error| Failure::other(error.to_string()))??;
    let each = parse_csv(&text, consumer).map(Destination::Each);
    each.map_err(|cause| Failure::usage(format!("{}: {cause}", path.display())).then(FORM))
}

/// Which cell holds the group, if any does, and which the stream, partition and position.
#[derive(Clone, Copy)]
struct Columns(Option<usize>, [usize; 3]);

impl Columns {
    fn from_titles(cells: &[&str]) -> Option<Self> {
        let plain = |cell: &&str| cell.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
        let titles: Vec<_> = cells.iter().map(plain).collect();
        let [group, stream, partition, position] = TITLES.map(|names| {
            names.iter().find_map(|name| titles.iter().position(|title| title == name))
        });
        Some(Self(group, [stream?, partition?, position?]))
    }

    fn from_width(width: usize) -> Option<Self> {
        match width {
            3 => Some(Self(None, [0, 1, 2])),
            4 => Some(Self(Some(0), [1, 2, 3])),
            _ => None,
        }
    }
}

/// A name may hold any separator, so each is tried.
fn parse_csv(text: &str, consumer: &str) -> Result<PartitionPositions, String> {
    let last = text.lines().rfind(|line| line.contains(char::is_alphanumeric)).unwrap_or_default();
    let mut separators = [b',', b'\t', b';', b'|'];
    separators
        .sort_by_key(|separator| Reverse(last.bytes().filter(|byte| byte == separator).count()));
    let [likeliest, others @ ..] = separators;
    parse_rows(text, likeliest, consumer).or_else(|cause| {
        others
            .into_iter()
            .find_map(|separator| parse_rows(text, separator, consumer).ok())
            .ok_or(cause)
    })
}

fn parse_rows(text: &str, separator: u8, consumer: &str) -> Result<PartitionPositions, String> {
    let rows = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let (mut each, mut titled, mut others) = (PartitionPositions::new(), None, BTreeSet::new());
    for row in rows.into_records() {
        let row = row.map_err(|error| error.to_string())?;
        let error_at =
            |cause: String| format!("line {}: {cause}", row.position().map_or(0, |at| at.line()));
        let mut cells: Vec<_> = row.iter().collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        let is_first = each.is_empty() && others.is_empty() && titled.is_none();
        let has_number = cells.iter().any(|cell| cell.starts_with(|c: char| c.is_ascii_digit()));
        if !has_number && let Some(columns) = Columns::from_titles(&cells) {
            titled = Some(columns);
            continue;
        } else if cells.is_empty() || is_first && cells.len() == 1 {
            continue;
        }
        let columns = titled.or(Columns::from_width(cells.len()));
        let Columns(group, rest) = columns
            .ok_or_else(|| error_at(format!("it has {}", human::counted(cells.len(), "column"))))?;
        let cell = |index: usize| cells.get(index).copied().unwrap_or_default();
        let [stream, partition, position] = rest.map(cell);
        if stream.is_empty()
            || partition.is_empty()
            || !position.starts_with(|c: char| c.is_ascii_digit())
        {
            return Err(error_at(format!(
                "`{}` is not a topic, a partition and an offset",
                cells.join(",")
            )));
        }
        match group.map(cell).filter(|group| *group != consumer) {
            Some(other) => _ = others.insert(other.to_owned()),
            None => add_position(&mut each, stream, partition, position).map_err(error_at)?,
        }
    }
    match (each.is_empty(), others.is_empty()) {
        (false, _) => Ok(each),
        (true, true) => Err("it holds no position".to_owned()),
        (true, false) => {
            Err(format!("it has no row for {consumer}, only for {}", human::list(others, 3)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_gives_the_same_positions() {
        let clean = parse_csv("orders,0,12\norders,1,7\n", "g").unwrap();
        assert_eq!(
            clean[&("orders".into(), crate::model::PartitionId::new(1))].as_deref(),
            Some("7")
        );
        for text in [
            "\r\norders,0,12\r\n\r\n\"orders\", 1 ,7\r\n,,\r\n",
            "Offsets of Friday\nTopic;Partition;Offset\norders;0;12\norders;1;7",
            "NEW-OFFSET\tTOPIC\tPARTITION\n12\torders\t0\n7\torders\t1\n",
            "g,orders,0,12\ng,orders,1,7\nother|eu;a|b|c|d,orders,0,2\n\n",
            "g,orders,0,12\nother,orders,0,99\ng,orders,1,7\ng,orders,1,7\n",
        ] {
            assert_eq!(parse_csv(text, "g").as_ref(), Ok(&clean), "{text}");
        }
    }

    #[test]
    fn a_doubtful_file_is_refused_with_the_cause() {
        for (text, cause) in [
            ("", "no position"),
            ("orders,0,12\norders,0,13", "line 2: orders/0 is given both 12 and 13"),
            ("orders,0,12\norders,1", "line 2: it has 2 columns"),
            ("orders,0,-1", "line 1: `orders,0,-1` is not"),
            ("other,orders,0,1", "no row for g, only for other"),
        ] {
            let error = parse_csv(text, "g").unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
