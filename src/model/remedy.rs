//! What a user can give to get past a refusal. The command line names a flag for it, and the
//! console a field or a key.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumIter)]
#[serde(rename_all = "kebab-case")]
pub enum Remedy {
    ChooseStream,
    ChooseConsumer,
    ChoosePartitions,
    ChooseTarget,
    ChoosePartitioner,
    ChoosePayload,
    ChooseDirectory,
    EditAgain,
    LeaveOutConsumer,
    KeepTimes,
    LeaveOutTimes,
    WaitForStop,
    AllowSkip,
    SeekToEnd,
    SeekToSnapshot,
    SeekWithoutSnapshot,
    SendAgain,
    SetRejectedAside,
    HoldMore,
    PullDirectly,
    SplitAtMedian,
    SetLimit,
    SetRate,
    ConfirmByName,
    Resume,
}
