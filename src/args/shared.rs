//! Flags that several commands have.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use strum::IntoEnumIterator;

use super::name::{name, required_name};
use crate::config::parse_duration;
use crate::model::{Decoding, Encoding, Failure, Name, PartitionId, Query, Risk};
use crate::ops::{PartitionRange, ReadRequest, Start, Visibility};
use crate::text::time::Window;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Applying")]
pub struct Consent {
    /// Apply the plan; without this it is only printed
    #[arg(long)]
    pub execute: bool,
    /// Confirm with the name of what is changed; required on production and for any slot
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    pub confirm: Option<String>,
    /// Accept the blocker with this code, which the plan shows; may be repeated
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = risk)]
    pub accept: Vec<Risk>,
}

fn risk(code: &str) -> Result<Risk, String> {
    code.trim().parse().map_err(|_| {
        let codes: Vec<_> = Risk::iter().map(Risk::code).collect();
        format!("no blocker with this code can be accepted. These can: {}", codes.join(", "))
    })
}

#[derive(Debug, Default, Args)]
pub struct Observation {
    /// Watch for this long first; rates, trends and stalls need more than one poll
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    pub duration: Option<Duration>,
}

/// Which records are meant, and how they are decoded.
#[derive(Debug, Args)]
pub struct Selection {
    /// From this time: 14:05, "2026-12-25 14:05", -15m, "15m ago", RFC 3339, epoch, or as a log prints it
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = "Range")]
    from: Option<String>,

    /// Up to, but not including, this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = "Range")]
    to: Option<String>,

    /// Scan to the end for late records, instead of stopping 5 minutes past --to
    #[arg(long, requires = "to", help_heading = "Range")]
    scan_to_end: bool,

    /// Only these partitions; may be repeated
    #[arg(long, value_name = "P", value_delimiter = ',', help_heading = "Range")]
    partition: Vec<String>,

    /// Only these offsets, such as 7:100..200 (excludes 200), 7:100.. or 7:100; may be repeated
    #[arg(long, value_name = "P:FROM..TO", help_heading = "Range")]
    offsets: Vec<PartitionRange>,

    /// Start at this consumer's committed position, or read this subscription's backlog
    #[arg(long, help_heading = "Range")]
    consumer: Option<String>,

    /// Include the records of aborted and open transactions
    #[arg(long, help_heading = "Range")]
    uncommitted: bool,

    /// Only records with exactly this key
    #[arg(long, allow_hyphen_values = true, help_heading = "Filters")]
    key: Option<String>,

    /// Only records with this header, and this value if given; may be repeated
    #[arg(long, value_name = "NAME[=VALUE]", help_heading = "Filters")]
    header: Vec<String>,

    /// Only records whose key, value or a header's value contains this text; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Filters")]
    grep: Vec<String>,

    /// Like --grep, but with a regular expression
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true, help_heading = "Filters")]
    regex: Vec<String>,

    /// Ignore case in --grep and --regex
    #[arg(short, long, help_heading = "Filters")]
    ignore_case: bool,

    /// Only records that match this jq expression, such as '.value.status == "failed"'
    #[arg(long = "where", value_name = "JQ", help_heading = "Filters")]
    jq: Option<String>,

    /// Only dead letters with this cause; `weir dlq causes` lists the ids
    #[arg(long, value_name = "ID", help_heading = "Filters")]
    cause: Option<String>,

    /// Group causes by this jq expression, such as '.value.error.code', instead of by error
    #[arg(long, value_name = "JQ", help_heading = "Filters")]
    by: Option<String>,

    /// The format of values: auto, json, text, bytes, gzip, int, long, uuid, msgpack, cbor, registry or protobuf:MESSAGE
    #[arg(long, value_name = "FORMAT", help_heading = "Decoding")]
    value_format: Option<Encoding>,

    /// The format of keys, with the same choices as --value-format
    #[arg(long, value_name = "FORMAT", help_heading = "Decoding")]
    key_format: Option<Encoding>,

    /// A .proto file or descriptor set that defines MESSAGE; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "Decoding")]
    proto: Vec<PathBuf>,

    /// A directory to search for the imports of --proto; may be repeated
    #[arg(long, value_name = "DIR", help_heading = "Decoding")]
    proto_path: Vec<PathBuf>,

    /// Use this schema registry instead of the connection's
    #[arg(long, value_name = "URL", help_heading = "Decoding")]
    pub registry: Option<String>,
}

impl Selection {
    pub fn request(self, stream: &str, zone: &TimeZone) -> Result<ReadRequest, Failure> {
        let stream = required_name(stream)?;
        let consumer: Option<Name> = name(self.consumer.as_deref())?;
        let mut partitions = self.offsets;
        for id in self.partition.iter().map(PartitionId::new) {
            if partitions.iter().all(|range| range.partition != id) {
                partitions.push(PartitionRange::whole(id));
            }
        }
        Ok(ReadRequest {
            start: consumer.map_or(Start::Oldest, Start::Consumer),
            partitions,
            window: Window::parse(
                self.from.as_deref(),
                self.to.as_deref(),
                Timestamp::now(),
                zone,
            )?,
            scan_to_end: self.scan_to_end,
            query: Query {
                key: self.key,
                headers: self.header,
                texts: self.grep,
                patterns: self.regex,
                ignore_case: self.ignore_case,
                cause: self.cause,
                by: self.by,
                jq: self.jq,
            },
            decoding: Decoding {
                key: self.key_format,
                value: self.value_format,
                proto_files: self.proto,
                proto_paths: self.proto_path,
            },
            visibility: if self.uncommitted {
                Visibility::Everything
            } else {
                Visibility::Committed
            },
            ..ReadRequest::new(stream)
        })
    }
}
