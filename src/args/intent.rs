//! Turns the flags of each command that writes into an intent.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::name::{name, required_name};
use super::positions::parse_positions;
use super::{
    ConnectorsCommand, Consent, CopyOptions, DropOptions, PendingCommand, RedriveOptions,
    ReplayOptions, ReshardOptions, ResumeOptions, SeekOptions, SlotsCommand, UndoOptions,
};
use crate::model::{
    Change, Destination, Failure, Mend, Name, PartitionId, PendingChange, PendingIntent, Reshaping,
    ReshardIntent, Rewrite, Risk, SeekIntent, SplitPoint,
};
use crate::ops::write::{
    CopyIntent, DropIntent, Intent, RedriveIntent, ReplayIntent, ResumeIntent, read_edit,
};
use crate::ops::{ReadRequest, Start};
use crate::payload::{Filter, Mender};
use crate::text::time::Window;

pub struct WriteRequest {
    pub intent: Intent,
    pub consent: Consent,
}

impl WriteRequest {
    pub fn seek(options: SeekOptions, zone: &TimeZone) -> Result<Self, Failure> {
        let (from, until) = (
            options.to_time.as_deref(),
            options.count_until.as_deref().or(options.return_after.as_deref()),
        );
        let window = Window::parse(from, until, Timestamp::now(), zone)?;
        let destination = if let Some(at) = window.from {
            Destination::Time { at, allow_skip: options.allow_skip }
        } else if let Some(position) = options.to_offset {
            Destination::Position(position)
        } else if let Some(position) = options.skip_past {
            if options.partition.len() > 1 {
                return Err(Failure::usage("--skip-past takes one partition"));
            }
            Destination::Past(position)
        } else if let Some(by) = options.shift_by {
            Destination::Shift(by)
        } else if let Some(path) = options.from_file {
            Destination::File(path)
        } else if let Some(name) = options.to_snapshot {
            Destination::Snapshot(name)
        } else if options.to_earliest {
            Destination::Earliest
        } else if options.to_latest {
            Destination::Latest
        } else {
            parse_positions(&options.to_positions)?
        };
        let intent = SeekIntent {
            stream: name(options.stream.as_deref())?,
            partitions: options.partition.iter().map(PartitionId::new).collect(),
            count_until: window.to,
            wait: options.wait,
            no_snapshot: options.no_snapshot,
            returns: options.return_after.is_some(),
            ..SeekIntent::new(Name::default(), destination)
        };
        let mut consent = options.consent;
        consent.accept.extend(options.offsets_only.then_some(Risk::OwnCheckpoints));
        consent.accept.extend(options.allow_skip.then_some(Risk::SkipsUnread));
        let consumers =
            options.consumers.iter().map(|it| required_name(it)).collect::<Result<_, _>>()?;
        Ok(Self { intent: Intent::seek(consumers, intent, vec![]), consent })
    }

    fn copy(
        zone: &TimeZone,
        stream: &str,
        options: CopyOptions,
    ) -> Result<(CopyIntent, Consent), Failure> {
        let mut request = options.selection.request(stream, zone)?;
        request.limit = options.limit;
        Filter::new(&request.query)?;
        let mend = match options.edited {
            Some(path) => Some(read_edit(&path)?),
            None => options.transform.map(Mend::Transform),
        };
        mend.as_ref().map(Mender::new).transpose()?;
        let intent = CopyIntent {
            rewrite: Rewrite { payload: None, mend },
            request,
            per_second: options.rate,
            partitioner: options.partitioner,
            skip_rejected: options.skip_rejected,
            keep_times: options.keep_times,
        };
        let mut consent = options.consent;
        if options.all_consumers {
            consent.accept.extend([Risk::SeveralConsumers, Risk::HiddenConsumers]);
        }
        Ok((intent, consent))
    }

    pub fn replay(options: ReplayOptions, zone: &TimeZone) -> Result<Self, Failure> {
        let (copy, consent) =
            Self::copy(zone, options.stream.as_deref().unwrap_or_default(), options.copy)?;
        let intent = ReplayIntent {
            copy,
            file: options.file,
            into: required_name(&options.into)?,
            into_connection: options.into_connection,
            provenance: !options.no_provenance,
            count: options.count,
        };
        Ok(Self { intent: Intent::Replay(Box::new(intent)), consent })
    }

    pub fn redrive(options: RedriveOptions, zone: &TimeZone) -> Result<Self, Failure> {
        let (mut copy, consent) = Self::copy(zone, &options.name, options.copy)?;
        copy.rewrite.payload = options.payload;
        let intent = RedriveIntent {
            failed_in: take_consumer(&mut copy.request),
            copy,
            file: options.file,
            into: name(options.into.as_deref())?,
            only: places(&options.only)?,
            again: options.again,
            hold: options.hold,
        };
        Ok(Self { intent: Intent::Redrive(Box::new(intent)), consent })
    }

    pub fn reshard(options: ReshardOptions) -> Result<Self, Failure> {
        let change = match (options.split, &options.merge[..]) {
            (Some(shard), _) => Reshaping::Split(
                PartitionId::new(shard),
                options.at.unwrap_or(SplitPoint::Midpoint),
            ),
            (_, [a, b]) => Reshaping::Merge(PartitionId::new(a), PartitionId::new(b)),
            _ => Reshaping::To(options.to.unwrap_or_default()),
        };
        let intent = ReshardIntent {
            stream: required_name(&options.stream)?,
            change,
            observe: options.observation.duration,
        };
        Ok(Self { intent: Intent::Change(Change::Reshard(intent)), consent: options.consent })
    }

    pub fn slot(command: SlotsCommand) -> Result<Self, Failure> {
        let (change, consent) = match command {
            SlotsCommand::Advance(it) => (
                Change::AdvanceSlot { slot: required_name(&it.slot)?, to_lsn: it.to_lsn },
                it.consent,
            ),
            SlotsCommand::Drop { slot, consent } => {
                (Change::DropSlot { slot: required_name(&slot)? }, consent)
            }
        };
        Ok(Self { intent: Intent::Change(change), consent })
    }

    /// `None` for a command that writes nothing.
    pub fn connector(command: &ConnectorsCommand) -> Result<Option<Self>, Failure> {
        let (change, consent) = match command {
            ConnectorsCommand::Show { .. } => return Ok(None),
            ConnectorsCommand::Restart { connector, consent } => {
                (Change::RestartConnector { connector: required_name(connector)? }, consent)
            }
            ConnectorsCommand::Pause { connector, consent } => {
                (Change::PauseConnector { connector: required_name(connector)? }, consent)
            }
            ConnectorsCommand::Resume { connector, consent } => {
                (Change::ResumeConnector { connector: required_name(connector)? }, consent)
            }
        };
        Ok(Some(Self { intent: Intent::Change(change), consent: consent.clone() }))
    }

    pub fn pending(command: PendingCommand) -> Result<Self, Failure> {
        let (selection, change, consent) = match command {
            PendingCommand::Claim { selection, to, consent } => {
                (selection, PendingChange::Claim { to: to.into() }, consent)
            }
            PendingCommand::Ack { selection, consent } => {
                (selection, PendingChange::Acknowledge, consent)
            }
        };
        Ok(Self {
            intent: Intent::Change(Change::Pending(PendingIntent {
                query: selection.query()?,
                change,
            })),
            consent,
        })
    }

    pub fn drop(options: DropOptions, zone: &TimeZone) -> Result<Self, Failure> {
        let mut request =
            ReadRequest { limit: options.limit, ..options.selection.request(&options.name, zone)? };
        Filter::new(&request.query)?;
        let intent = DropIntent {
            failed_in: take_consumer(&mut request),
            request,
            only: places(&options.only)?,
            hold: options.hold,
        };
        Ok(Self { intent: Intent::Drop(Box::new(intent)), consent: options.consent })
    }

    pub fn undo(UndoOptions { id, wait, consent }: UndoOptions) -> Self {
        Self { intent: Intent::Undo { id, wait }, consent }
    }

    pub fn resume(ResumeOptions { id, rate, skip_rejected, consent, .. }: ResumeOptions) -> Self {
        Self {
            intent: Intent::Resume(ResumeIntent { id, per_second: rate, skip_rejected }),
            consent,
        }
    }
}

/// For dead letters, `--consumer` is the one that failed, and no place to start from.
fn take_consumer(request: &mut ReadRequest) -> Option<String> {
    match std::mem::replace(&mut request.start, Start::Oldest) {
        Start::Consumer(name) => Some(name.to_string()),
        _ => None,
    }
}

fn places(texts: &[String]) -> Result<Vec<(PartitionId, String)>, Failure> {
    let place = |text: &String| match text.split_once(':') {
        Some((partition, at)) => Ok((PartitionId::new(partition), at.to_owned())),
        None => {
            Err(Failure::usage(format!("`{text}` is not a record")).then("Write it like 0:17."))
        }
    };
    texts.iter().map(place).collect()
}
