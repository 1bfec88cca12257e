//! Each remedy, as a sentence that names its flag.

use super::command::follow_up;
use crate::model::{Receipt, Remedy};

pub fn advice(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::ChooseStream => "Name the stream with --stream.",
        Remedy::ChooseConsumer => "Choose one with --consumer.",
        Remedy::ChoosePartitions => "Name partitions with --partition.",
        Remedy::ChooseTarget => "Name a target with --into.",
        Remedy::ChoosePartitioner => "Choose one with --partitioner.",
        Remedy::ChoosePayload => {
            "Name the payload with --payload, or send the whole body with --payload .value."
        }
        Remedy::ChooseDirectory => "Name one with --directory.",
        Remedy::EditAgain => "Correct that file, and give it with --edited.",
        Remedy::LeaveOutConsumer => "Leave out --consumer.",
        Remedy::KeepTimes => "--keep-times keeps each record's own time.",
        Remedy::LeaveOutTimes => "Leave out --keep-times.",
        Remedy::WaitForStop => "Or give --wait, and stop it while weir waits.",
        Remedy::AllowSkip => "--allow-skip moves it forward.",
        Remedy::SeekToEnd => "--to-latest goes to the end.",
        Remedy::SeekToSnapshot => "--to-snapshot goes to a snapshot.",
        Remedy::SeekWithoutSnapshot => "--no-snapshot seeks without one, and so without an undo.",
        Remedy::SendAgain => "--again sends them too.",
        Remedy::SetRejectedAside => "--skip-rejected saves such records and continues.",
        Remedy::HoldMore => "--hold raises that limit.",
        Remedy::PullDirectly => {
            "`weir read` with --direct plans a direct pull, and states its cost."
        }
        Remedy::SplitAtMedian => "Try --at median.",
        Remedy::SetLimit => "--limit selects only a part.",
        Remedy::SetRate => "--rate sets a limit.",
        Remedy::ConfirmByName => "Give its name with --confirm.",
        Remedy::Resume => "`weir resume` continues the run.",
    }
}

pub fn with_advice(text: &str, remedy: Option<Remedy>) -> String {
    match remedy {
        Some(remedy) => format!("{}. {}", text.trim_end_matches('.'), advice(remedy)),
        None => text.to_owned(),
    }
}

/// For the run `id`, which `command` began.
pub fn summary_with_advice(receipt: &Receipt, id: &str, command: &[String]) -> String {
    receipt.remedies.iter().fold(receipt.summary.clone(), |text, remedy| match remedy {
        Remedy::Resume => {
            format!("{text} `{}` continues the run.", follow_up(command, "resume", id))
        }
        _ => with_advice(&text, Some(*remedy)),
    })
}
