//! Each remedy, as a sentence that names a field of the form.

use crate::model::Remedy;

/// `None` where the screen asks for it already, or offers a key for it.
fn hint(remedy: Remedy) -> Option<&'static str> {
    Some(match remedy {
        Remedy::ChooseStream => "Fill in \"Stream\".",
        Remedy::ChooseConsumer => "Choose one under \"Backlog of\".",
        Remedy::ChoosePartitions => "Fill in \"Partitions\".",
        Remedy::ChooseTarget => "Name a target under \"Into\".",
        Remedy::ChoosePartitioner => "Name one under \"More options\", as \"Partitioner\".",
        Remedy::ChoosePayload => "Name it under \"More options\", as \"Payload\".",
        Remedy::ChooseDirectory => "Name one under \"Directory\".",
        Remedy::KeepTimes => {
            "\"Keep times\", under \"More options\", keeps each record's own time."
        }
        Remedy::LeaveOutTimes => "Turn \"Keep times\" off.",
        Remedy::AllowSkip => "\"Allow skip\" moves it forward.",
        Remedy::SeekToEnd => "\"To\" can be set to the end.",
        Remedy::SeekToSnapshot => "\"To\" can be set to a snapshot.",
        Remedy::SeekWithoutSnapshot => "With \"Undoable\" off, it seeks without one.",
        Remedy::SendAgain => "\"Again\" sends them too.",
        Remedy::SetRejectedAside => {
            "\"If rejected\" can set such records aside; see \"More options\"."
        }
        Remedy::PullDirectly => {
            "\"Direct pull\" reads the subscription itself, and its plan states the cost."
        }
        Remedy::SplitAtMedian => "Try the median, under \"At\".",
        Remedy::SetLimit => "\"Limit\", under \"More options\", selects only a part.",
        Remedy::SetRate => "\"Rate\" sets a limit.",
        Remedy::HoldMore => "The command line can change that.",
        Remedy::EditAgain
        | Remedy::LeaveOutConsumer
        | Remedy::WaitForStop
        | Remedy::ConfirmByName
        | Remedy::Resume => {
            return None;
        }
    })
}

pub fn with_hint(text: &str, remedy: Option<Remedy>) -> String {
    match remedy.and_then(hint) {
        Some(hint) => format!("{}. {hint}", text.trim_end_matches('.')),
        None => text.to_owned(),
    }
}
