//! Shards for people: the hash space as a line, and their load in words.

use super::human::{self, brief};
use crate::model::{
    Partition, PartitionId, Reading, ShardLoad, ShardRange, Stream, Unit, hash_of_key,
};

/// A shard's label and the first hash that it takes.
pub type Segment = (String, u128);

/// A shard's number, such as `7` for `shardId-000000000007`.
pub fn short_name(id: &PartitionId) -> String {
    let digits = id.as_str().rsplit('-').next().unwrap_or_default();
    digits.parse::<u64>().map_or(id.to_string(), |number| number.to_string())
}

/// The open shards in the order of their hashes.
pub fn segments(stream: &Stream) -> Vec<Segment> {
    let segment =
        |shard: &Partition| Some((short_name(&shard.id), shard.lineage.as_ref()?.hash_start));
    let mut segments: Vec<_> = stream.open_partitions().filter_map(segment).collect();
    segments.sort_by_key(|(_, start)| *start);
    segments
}

/// The hash space as a line, such as `├─0─────┼─1─┼─2─┤`. A label that does not fit is left out.
pub fn strip(segments: &[Segment], width: usize) -> String {
    let last = width.max(2) - 1;
    let cell = |hash: u128| (hash as f64 / u128::MAX as f64 * last as f64).round() as usize;
    let mut line = vec!['─'; last + 1];
    let ends = segments.iter().skip(1).map(|(_, start)| cell(*start)).chain([last]);
    for ((label, start), end) in segments.iter().zip(ends) {
        let (start, length) = (cell(*start), label.chars().count());
        line[start] = '┼';
        if let Some(spare) = end.checked_sub(start + 1 + length) {
            let at = start + 1 + spare / 2;
            line.splice(at..at + length, label.chars());
        }
    }
    (line[0], line[last]) = ('├', '┤');
    line.into_iter().collect()
}

/// The part of the hash space that one shard takes: `··██····`, shaded once it is closed.
pub fn bar(lineage: &ShardRange, width: usize) -> String {
    let place = |hash: u128| hash as f64 / u128::MAX as f64 * width as f64;
    let first = (place(lineage.hash_start).round() as usize).min(width - 1);
    let taken = first..(place(lineage.hash_end).round() as usize).max(first + 1);
    let filled = if lineage.open { '█' } else { '░' };
    (0..width).map(|index| if taken.contains(&index) { filled } else { '·' }).collect()
}

pub fn intake(partition: &Partition) -> &Reading<ShardLoad> {
    partition.lineage.as_ref().map_or(&Reading::Absent, |lineage| &lineage.intake)
}

/// The rate of writes to a shard, such as `~512 KiB/s`.
pub fn byte_rate(partition: &Partition) -> String {
    brief(intake(partition), |intake| human::rate(intake.bytes_per_second, Unit::Bytes))
}

/// A shard's share of whichever write limit is nearer, such as `~93%`.
pub fn load(partition: &Partition) -> String {
    brief(intake(partition), |intake| format!("{:.0}%", (intake.load() * 100.0).floor()))
}

/// Which limit a hot shard is near.
pub fn heat(lineage: &ShardRange) -> Option<String> {
    let intake = lineage.intake.value().filter(|intake| intake.is_hot())?;
    let by_records = intake.records_per_second / ShardLoad::MAX_RECORDS_PER_SECOND >= intake.load();
    Some(format!("hot: near {}", if by_records { "1,000 records/s" } else { "1 MB/s" }))
}

/// Where the figures of a stream's load come from.
pub fn basis(stream: &Stream) -> Option<&str> {
    stream.partitions.iter().find_map(|partition| Some(&*intake(partition).value()?.basis))
}

/// Why a key does not decide the shard in this stream, as a clause.
pub fn why_keyless(stream: &Stream) -> Option<String> {
    let mut lineages = stream.partitions.iter().filter_map(|shard| shard.lineage.as_ref());
    let is_keyless = lineages.any(|lineage| !lineage.is_keyed);
    is_keyless.then(|| format!("{} ignores keys, so a key may be in any shard", stream.name))
}

/// The shards that have held a key, oldest first. The last is the one that it goes to now.
pub fn holding<'s>(stream: &'s Stream, key: &str) -> Vec<&'s Partition> {
    let hash = hash_of_key(key.as_bytes());
    let holds =
        |shard: &&Partition| shard.lineage.as_ref().is_some_and(|lineage| lineage.holds(hash));
    stream.partitions.iter().filter(holds).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strip_keeps_its_width_and_its_proportions() {
        let segments =
            [("0".to_owned(), 0), ("12".to_owned(), 1 << 127), ("345".to_owned(), 3 << 126)];
        assert_eq!(strip(&segments, 17), "├───0───┼12─┼345┤");
        assert_eq!(strip(&segments, 9), "├─0─┼─┼─┤");
        let many: Vec<_> = (0..1024).map(|index| (index.to_string(), index << 118)).collect();
        assert_eq!(strip(&many, 6), "├┼┼┼┼┤");
    }
}
