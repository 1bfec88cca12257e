//! Everything a user can ask of the console. This one table feeds keys, help and the command bar.

use crate::model::{Capability, Shape, Vocabulary};

macro_rules! actions {
    ($($action:ident $name:literal [$($key:literal),*] $help:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Action {
            $($action,)*
        }

        pub const ACTIONS: &[ActionInfo] = &[
            $(ActionInfo { action: Action::$action, name: $name, keys: &[$($key),*], help: $help },)*
        ];
    };
}

pub struct ActionInfo {
    pub action: Action,
    /// As written in the config's `[keys]` and in the command bar.
    pub name: &'static str,
    pub keys: &'static [&'static str],
    pub help: &'static str,
}

actions! {
    Up "up" ["up", "k"] "move up",
    Down "down" ["down", "j"] "move down",
    PageUp "page-up" ["pageup", "ctrl-b"] "page up",
    PageDown "page-down" ["pagedown", "ctrl-f"] "page down",
    Top "top" ["g", "home"] "first row",
    Bottom "bottom" ["G", "end"] "last row",
    Open "open" ["enter"] "open the row",
    Back "back" ["esc"] "clear filter, go back",
    Filter "filter" ["/"] "filter; !word excludes",
    SortNext "sort-next" [">"] "sort by next column",
    SortPrevious "sort-previous" ["<"] "sort by previous column",
    SortReverse "sort-reverse" ["i"] "invert the order",
    Mark "mark" ["space"] "mark the row",
    Copy "copy" ["c"] "copy row, or marked rows",
    CopyCommand "copy-command" ["C"] "copy as a weir command",
    Layout "layout" ["l"] "the stream's layout",
    History "history" ["H"] "its history and cause",
    Keys "keys" ["K"] "the heaviest keys",
    Owners "owners" ["o"] "who is reading",
    ShowAll "show-all" ["a"] "show or fold hidden rows",
    Mute "mute" ["M"] "mute or unmute",
    Messages "messages" ["m"] "read its messages",
    Newest "newest" ["n"] "the newest records",
    Oldest "oldest" ["b"] "from the beginning",
    Follow "follow" ["f"] "follow live, or stop",
    Range "range" ["t"] "times, offsets, formats",
    NextFlagged "next-flagged" ["!"] "next undecodable record",
    View "view" ["v"] "another format",
    Next "next" ["]", "right"] "next record",
    Previous "previous" ["[", "left"] "previous record",
    Origin "origin" ["O"] "the original record",
    Save "save" ["w"] "save to a file",
    Seek "seek" ["s"] "seek, skip or advance",
    Replay "replay" ["r"] "replay a window",
    Redrive "redrive" ["d"] "redrive dead letters",
    Edit "edit" ["E"] "edit the record, and resend",
    Reshard "reshard" ["R"] "add, split or merge",
    Drop "drop" ["D"] "drop, after a plan",
    Restart "restart" ["T"] "restart or run tasks",
    Suspend "suspend" ["Z"] "pause or resume the row",
    Savepoint "savepoint" ["V"] "take a savepoint",
    Pending "pending" ["I"] "who holds pending entries",
    Claim "claim" ["L"] "claim pending entries",
    Acknowledge "acknowledge" ["A"] "acknowledge pending entries",
    GroupBy "group-by" ["B"] "group by a field",
    Trace "trace" ["F"] "find a key everywhere",
    Path "path" ["P"] "the path through it",
    Sample "sample" ["S"] "measure shard load",
    Undo "undo" ["u"] "undo the run",
    Resume "resume" ["U"] "resume the copy",
    Cancel "cancel" ["x"] "cancel the run",
    Triage "triage" ["1"] "Triage",
    Streams "streams" ["2"] "Streams",
    Consumers "consumers" ["3"] "Consumers",
    DeadLetters "dead-letters" ["4"] "Dead letters",
    Slots "slots" ["5"] "Slots",
    Checks "checks" ["6"] "Checks",
    Journal "journal" ["7"] "Journal",
    Brokers "brokers" ["8"] "Brokers",
    Transactions "transactions" ["X"] "open transactions",
    Timeline "timeline" ["h"] "timeline of events",
    NextTab "next-screen" ["tab"] "next screen",
    PreviousTab "previous-screen" ["backtab"] "previous screen",
    Connections "connections" ["e"] "connections and errors",
    Connect "connect" [] "add a connection",
    Pause "pause" ["p"] "pause or resume",
    Refresh "refresh" ["ctrl-r"] "refresh now",
    Mouse "mouse" ["ctrl-o"] "mouse off or on",
    Command "command" [":"] "command bar",
    Help "help" ["?"] "this help",
    Quit "quit" ["q"] "quit",
}

impl Action {
    pub fn info(self) -> &'static ActionInfo {
        &ACTIONS[self as usize]
    }

    pub fn leads_to_a_write(self) -> bool {
        use Action::*;
        matches!(self, Seek | Replay | Redrive | Reshard | Drop | Restart | Undo | Resume)
            || matches!(self, Edit | Suspend | Savepoint | Claim | Acknowledge)
    }

    /// Why the action does not apply to a stream or a consumer of this kind. `None` if it does.
    pub fn why_not(self, words: &Vocabulary) -> Option<String> {
        let is_slot = words.can(Capability::AdvanceSlot);
        let (capability, why) = match self {
            Self::Messages => (
                Capability::Read,
                "There are no messages to read here. Its path shows what it feeds.".into(),
            ),
            Self::Keys if words.shape != Shape::Log => {
                return Some(
                    "Keys can be sampled only on a log, where reading leases nothing.".into(),
                );
            }
            Self::Keys => (Capability::Read, "There are no records to sample here.".into()),
            Self::Seek if is_slot => return None,
            Self::Seek => (
                Capability::Seek,
                format!("This {} has no position that weir can move.", words.consumer),
            ),
            Self::Replay if is_slot => (
                Capability::Replay,
                "A slot cannot be rewound. Replay the topic that it feeds.".into(),
            ),
            Self::Replay => (
                Capability::Replay,
                "No history is kept here, so there is nothing to replay.".into(),
            ),
            Self::Reshard => (
                Capability::Reshard,
                format!("This {} has no partitions or shards that weir can change.", words.stream),
            ),
            Self::Drop if words.can(Capability::Read) || words.can(Capability::DeleteTasks) => {
                return None;
            }
            Self::Drop => (Capability::DropSlot, NOTHING_TO_DROP.into()),
            Self::Restart | Self::Suspend if words.can(Capability::RunTasks) => return None,
            Self::Suspend => (
                Capability::PauseConnector,
                "Only a connector or a task queue can be paused.".into(),
            ),
            Self::Savepoint => {
                (Capability::Savepoint, "Only a Flink job can take a savepoint.".into())
            }
            Self::Pending | Self::Claim | Self::Acknowledge => {
                (Capability::Claim, "Only a Redis group has pending entries.".into())
            }
            Self::Restart => {
                (Capability::RestartConnector, "Only a connector can be restarted.".into())
            }
            _ => return None,
        };
        (!words.can(capability)).then_some(why)
    }
}

pub const NOTHING_TO_DROP: &str =
    "Only dead letters, tasks, replication slots and undo snapshots can be dropped.";

pub const MOVES: &[Action] =
    &[Action::Up, Action::Down, Action::PageUp, Action::PageDown, Action::Top, Action::Bottom];

/// Offered by every screen that has a list.
pub const ON_LISTS: &[Action] = &[
    Action::Filter,
    Action::SortNext,
    Action::SortPrevious,
    Action::SortReverse,
    Action::Mark,
    Action::Copy,
];

pub const EVERYWHERE: &[Action] = &[
    Action::Back,
    Action::CopyCommand,
    Action::Mouse,
    Action::Triage,
    Action::Streams,
    Action::Consumers,
    Action::DeadLetters,
    Action::Slots,
    Action::Checks,
    Action::Journal,
    Action::Brokers,
    Action::Transactions,
    Action::Trace,
    Action::Timeline,
    Action::NextTab,
    Action::Connections,
    Action::Connect,
    Action::Pause,
    Action::Refresh,
    Action::Command,
    Action::Help,
    Action::Quit,
];
