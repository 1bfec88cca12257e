//! Which records a copy or a scan of a queue takes: its window, filter and limit.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::broker::Visibility;
use crate::model::{Name, Plan, Selection};
use crate::ops::ReadRequest;
use crate::text::human::counted;
use crate::text::time::{self, Window};

pub fn of(request: &ReadRequest) -> Selection {
    let mut decoding = request.decoding.clone();
    // A run may be resumed from another directory.
    for path in decoding.proto_files.iter_mut().chain(&mut decoding.proto_paths) {
        *path = std::path::absolute(&path).unwrap_or_else(|_| path.clone());
    }
    Selection {
        from: request.window.from,
        to: request.window.to,
        query: request.query.clone(),
        decoding,
        uncommitted: request.visibility == Visibility::Everything,
        limit: request.limit,
    }
}

/// The request that reads a selection, without its limit.
pub fn request_for(selection: &Selection, stream: Name) -> ReadRequest {
    let Selection { from, to, query, decoding, uncommitted, .. } = selection.clone();
    ReadRequest {
        window: Window { from, to },
        // Such a filter would choose good records.
        needs_registry: query
            .jq
            .as_ref()
            .is_some_and(|jq| jq.contains("_error") || jq.contains("_format")),
        query,
        decoding,
        visibility: if uncommitted { Visibility::Everything } else { Visibility::Committed },
        ..ReadRequest::new(stream)
    }
}

pub fn describe(selection: &Selection, timezone: &TimeZone, plan: &mut Plan) {
    let show = |at: Option<Timestamp>, open: &str| {
        at.map_or(open.to_owned(), |at| time::show(at, timezone))
    };
    if selection.from.or(selection.to).is_some() {
        let (from, to) = (show(selection.from, "the start"), show(selection.to, "the present end"));
        plan.fact("window", format!("{from} up to {to}"));
    }
    if !selection.query.is_empty() {
        plan.fact("filter", selection.query.to_string());
    }
}

/// What a receipt says of the records on which the filter failed.
pub fn filter_note((count, first): &(u64, String)) -> String {
    format!(
        "The filter failed on {}, which were skipped. The first: {first}",
        counted(*count, "record")
    )
}
