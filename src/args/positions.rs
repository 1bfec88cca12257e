//! The value of `--to-positions`.

use crate::model::{Destination, Failure, PartitionPositions, add_position};

/// More positions than this are written without repeating their stream's name.
const FEW_POSITIONS: usize = 16;

/// PartitionPositions text is a list of `STREAM/PARTITION=POSITION` with commas between. The stream may be left out
/// where it is that of the one before, and a comma in its name is written `\,`.
pub fn parse_positions(texts: &[String]) -> Result<Destination, Failure> {
    let (mut each, mut stream) = (PartitionPositions::new(), None);
    // No argument can hold a NUL.
    for text in texts.iter().map(|text| text.replace("\\,", "\0")) {
        for item in text.split(',').map(|item| item.replace('\0', ",")) {
            let invalid = || {
                Failure::usage(format!("`{item}` is not a position"))
                    .then("Write it like orders/7=88213, and a comma in a name as \\,")
            };
            let (place, position) = item.rsplit_once('=').ok_or_else(invalid)?;
            let (name, partition) = place.rsplit_once('/').unzip();
            stream = name.map(str::to_owned).or(stream);
            add_position(
                &mut each,
                stream.as_ref().ok_or_else(invalid)?,
                partition.unwrap_or(place),
                position,
            )
            .map_err(Failure::usage)?;
        }
    }
    Ok(Destination::Each(each))
}

/// Each item of the list that [`parse_positions`] reads.
pub fn format_positions(each: &PartitionPositions) -> impl Iterator<Item = String> {
    let mut last = None;
    each.iter().map(move |((stream, partition), position)| {
        let at = format!("{partition}={}", position.as_deref().unwrap_or_default());
        if last.replace(stream) == Some(stream) && each.len() > FEW_POSITIONS {
            at
        } else {
            format!("{}/{at}", stream.replace(',', "\\,"))
        }
    })
}
