//! Hints for the habits of Kafka's own tools, and of kcat, that do not carry over.

const READ: &str =
    "`weir read TOPIC` prints a topic from its start; it takes --last N, --limit N and --follow.";
const SEEK: &str = "`weir seek GROUP` moves offsets, with --to-earliest, --to-latest, --to-time TIME or --to-offset. It prints a plan, and --execute applies it.";
const LAYOUT: &str = "`weir layout TOPIC` shows one topic.";
const NAME_FIRST: &str =
    "The name follows the command, as in `weir read TOPIC` and `weir seek GROUP --stream TOPIC`.";
const RESHARD: &str = "`weir reshard TOPIC --to COUNT` adds partitions.";
const MEMBERS: &str = "`weir lag GROUP` shows a group's members and partitions.";
const NO_ADMIN: &str =
    "weir does not create or delete topics and groups. Use Kafka's own tools for that.";
const PRODUCE: &str = "`weir replay --file FILE --into TOPIC` writes the records of an export.";
const BOOTSTRAP: &str = "Give a broker with --bootstrap-server HOST:PORT.";

/// What to do in weir in place of this flag or command.
pub fn hint(word: &str) -> Option<&'static str> {
    let word = word.split('=').next()?.trim_start_matches("kafka-").trim_end_matches(".sh");
    Some(match word {
        "consume" | "console-consumer" | "cat" | "tail" | "-C" => READ,
        "--from-beginning" | "--max-messages" => READ,
        "reset" | "reset-offsets" | "--reset-offsets" | "--dry-run" => SEEK,
        "--to-earliest" | "--to-latest" | "--to-datetime" | "--shift-by" | "--by-duration" => SEEK,
        "describe" | "get-offsets" => LAYOUT,
        "--topic" | "-t" | "--group" => NAME_FIRST,
        "--alter" | "--partitions" => RESHARD,
        "--members" | "--state" | "--verbose" => MEMBERS,
        "create" | "delete" | "--create" | "--delete" | "--delete-offsets" => NO_ADMIN,
        "produce" | "console-producer" | "-P" => PRODUCE,
        "--zookeeper" => BOOTSTRAP,
        _ => return None,
    })
}
